//! A trefoil that can be stopped at any point, with no chance to tidy up, and started again.

use std::io::{BufRead, BufReader};
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::thread::JoinHandle;

use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::oneshot;
use trefoil_gateway::{Config, Server};

use super::database::DatabaseFaults;
use super::log::Log;
use crate::programs::program;

pub(super) struct Replica {
    pub(super) url: String,
    address: SocketAddr,
    /// Bound but never listening, so that nobody else is given the port between two lives.
    _reservation: TcpSocket,
    form: Form,
    life: Option<Life>,
    log: Log,
}

#[derive(Clone)]
pub(super) enum Form {
    /// In this process, on a runtime of its own, all of whose tasks end where they stand.
    Thread(Box<Config>, DatabaseFaults),
    /// `trefoil serve` or `trefoil xjob`, which gets SIGKILL.
    Process { command: &'static str, config: PathBuf },
}

enum Life {
    Thread(oneshot::Sender<()>, JoinHandle<()>),
    Process(Child),
}

impl Replica {
    pub(super) fn new(form: Form, log: Log) -> Self {
        let reservation = bind((Ipv4Addr::LOCALHOST, 0).into());
        let address = reservation.local_addr().unwrap();
        let url = format!("http://{address}");
        Self { url, address, _reservation: reservation, form, life: None, log }
    }

    /// Returns once it is at work.
    pub(super) async fn start(&mut self) {
        let (ready, is_ready) = oneshot::channel();
        self.life = Some(match self.form.clone() {
            Form::Thread(config, faults) => self.spawn_thread(*config, faults, ready),
            Form::Process { command, config } => self.spawn_process(command, config, ready),
        });
        is_ready.await.unwrap_or_else(|_| panic!("a replica did not start:\n{}", self.log.text()));
    }

    fn spawn_thread(
        &self,
        config: Config,
        faults: DatabaseFaults,
        ready: oneshot::Sender<()>,
    ) -> Life {
        let (address, log) = (self.address, self.log.clone());
        let (kill, killed) = oneshot::channel::<()>();
        let serve = async move {
            let listener: TcpListener = bind(address).listen(1024).unwrap();
            let server = Server::start(config, listener).await.unwrap();
            server.app().store.set_fate(move |access| faults.decide(access));
            _ = ready.send(());
            _ = killed.await;
        };
        let thread = std::thread::spawn(move || {
            let logger =
                tracing_subscriber::fmt().with_env_filter("trefoil=warn,trefoil_xjob=info");
            let logger = logger.without_time().with_ansi(false).with_writer(move || log.clone());
            let _logging =
                tracing_subscriber::util::SubscriberInitExt::set_default(logger.finish());
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.unwrap().block_on(serve);
        });
        Life::Thread(kill, thread)
    }

    fn spawn_process(&self, command: &str, config: PathBuf, ready: oneshot::Sender<()>) -> Life {
        let mut child = Command::new(program("trefoil"))
            .args([command, "--config"])
            .arg(config)
            .env("TREFOIL_API__LISTEN", self.address.to_string())
            .env_remove("RUST_LOG")
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let (output, log) = (BufReader::new(child.stderr.take().unwrap()), self.log.clone());
        std::thread::spawn(move || {
            let mut ready = Some(ready);
            for line in output.lines().map_while(Result::ok) {
                let is_up = line.contains("serving http") || line.contains("running jobs");
                log.note(line);
                ready.take_if(|_| is_up).map(|ready| ready.send(()));
            }
        });
        Life::Process(child)
    }

    pub(super) fn kill(&mut self) {
        self.log.note(format!("replica {} is killed", self.url));
        if let Some(Life::Process(child)) = &mut self.life {
            assert_eq!(child.try_wait().unwrap(), None, "a replica has ended by itself");
        }
        self.log.count(match self.form {
            Form::Thread(..) => "fault replica stopped",
            Form::Process { .. } => "fault kill -9",
        });
        self.end();
    }

    fn end(&mut self) {
        match self.life.take() {
            Some(Life::Thread(kill, thread)) => {
                drop(kill);
                _ = thread.join();
            }
            Some(Life::Process(mut child)) => _ = child.kill().and_then(|()| child.wait()),
            None => {}
        }
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        self.end();
    }
}

fn bind(address: SocketAddr) -> TcpSocket {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_reuseaddr(true).unwrap();
    socket.bind(address).unwrap();
    socket
}
