//! `trefoil jobs`

use serde_json::json;
use trefoil_store::job::Job;
use trefoil_store::value::JobKind;
use trefoil_store::{DbErr, Tx};
use uuid::Uuid;

use super::{Shell, has};
use crate::harness::{Federation, id};
use crate::programs::squeezed;

#[tokio::test]
async fn a_failing_job_is_found_redone_and_waited_for() {
    let top = Federation::start(1).await;
    let shell = Shell::at(&top).await;
    let network = top.demo().network("10.0.0.0/24").await;
    top.demo().nova().boot(json!({"networks": [{"uuid": network}]})).await;
    top.settle().await;
    assert_eq!(shell.json("jobs list --project demo").await, json!([]));

    let neutron = top.sim.pod("Pod1").neutron();
    neutron.refuse_all("PUT /networks/*", 409, "Busy");
    top.demo().update("networks", &network, json!({"name": "blue"})).await;
    let job = shell.json("jobs list --resource blue --kind network --pod Pod1").await[0].take();
    let job = id(&job);
    has(&shell.run(&format!("jobs show {job}")).await, "\nresource blue\n");
    let (left, progress) = shell.ends("jobs wait --resource blue --timeout 1", 3).await;
    has(&squeezed(&left), " Pod1 network blue demo ");
    has(&progress, "failing: 1\n");
    shell.fails("network show blue", 3, "network blue is failing").await;

    assert_eq!(id(&shell.json(&format!("jobs redo {job}")).await[0]), job);
    neutron.heal();
    shell.run("jobs redo --failed --pod Pod1").await;
    has(&shell.run(&format!("jobs wait {job}")).await, "No job is left");
    assert_eq!(shell.json(&format!("jobs show {job}")).await["status"], "SUCCESS");
    shell.fails(&format!("jobs redo {job}"), 5, "has succeeded already").await;
}

#[tokio::test]
async fn waiting_for_work_that_is_only_slow_times_out() {
    let top = Federation::start(1).await;
    let shell = Shell::at(&top).await;
    top.settle().await;
    let hold = top.sim.pod("Pod1").neutron().hold_all("*");
    shell.run("pods resync Pod1").await;
    hold.reached().await;
    shell.fails("jobs wait --timeout 1", 8, "failing: 0").await;
    drop(hold);
    shell.run("jobs wait --timeout 90").await;
}

#[tokio::test]
async fn a_list_goes_on_beyond_its_first_page() {
    let top = Federation::start(1).await;
    let shell = Shell::at(&top).await;
    top.settle().await;
    let pod = top.pod_id("Pod1").parse().unwrap();
    let enqueue = |tx: Tx| async move {
        for _ in 0..205 {
            tx.enqueue(Job::new(JobKind::Port, Uuid::new_v4(), pod), "gone");
        }
        Ok::<_, DbErr>(())
    };
    top.app().store.write(enqueue).await.unwrap();
    shell.run("jobs wait --timeout 90").await;
    let count = async |line| shell.json(line).await.as_array().unwrap().len();
    assert_eq!(count("jobs list --all --kind port").await, 205);
    assert_eq!(count("jobs list --status SUCCESS --limit 203").await, 203);
}
