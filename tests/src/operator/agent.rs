//! The agent's `--config`. Every run here stops before it would touch the host.

use std::collections::BTreeSet;

use super::{Shell, as_saved};

const SAMPLE: &str = include_str!("../../../packaging/l2gw.toml");

/// The agent reads its credential before it touches the host, and there is none.
const CONFIG: &str = "listen = '127.0.0.1:0'
credential_file = 'absent'  # on purpose
State-Dir = 'state'
ovsdb = 'unix:absent.sock'
track = ['127.0.0.1', '127.0.0.2']
vxlan_port = 4791
";

fn shell() -> Shell {
    Shell { program: "trefoil-l2gw", ..Shell::bare() }
}

#[tokio::test]
async fn the_file_is_read_as_people_save_it_and_the_command_line_wins() {
    let shell = shell();
    for content in as_saved(CONFIG) {
        shell.write("l2gw.toml", content);
        shell.fails("--config l2gw.toml", 1, "credential file absent").await;
    }
    shell.fails("--credential-file=other --config=l2gw.toml", 1, "credential file other").await;
    // Clap would refuse the keys that `purge` does not take, or miss those that it needs.
    shell.write("a-file", "not a directory");
    shell.fails("purge --config l2gw.toml --state-dir a-file", 1, "a-file").await;
}

#[tokio::test]
async fn a_mistake_names_its_line() {
    let shell = shell();
    for (line, cause) in [
        ("brigde = 'br0'", "brigde: unknown key"),
        ("bridge: br0", ""),
        ("bridge = ''", "bridge: the value is empty"),
        ("heartbeat_port = 70000", "heartbeat_port: \"70000\": 70000 is not in 1..=65535"),
        ("namespace = ['a']", "namespace: expected text"),
        ("ovn_nb = 'ssl:db:6641'", "ovn_nb: "),
        ("state_dir = 'again'", "state_dir: the key is set twice"),
    ] {
        shell.write("l2gw.toml", format!("{CONFIG}{line}\n"));
        shell.fails("--config l2gw.toml", 2, &format!("line 7 of l2gw.toml: {cause}")).await;
    }
    shell.fails("--config absent.toml", 2, "cannot read absent.toml").await;
}

#[tokio::test]
async fn the_sample_has_every_option_with_its_default() {
    let shell = shell();
    let help = shell.run("-h").await;
    let options = help.split("\n--").skip(1).filter_map(|option| option.split_once([' ', '\n']));
    let options = Vec::from_iter(options.map(|(name, help)| (name.replace('-', "_"), help)));

    let (mut shown, mut all, mut is_example) = (BTreeSet::from(["config"]), String::new(), false);
    for line in SAMPLE.lines() {
        if line.starts_with("# ") {
            is_example = line.ends_with("Example:");
        } else if let Some((key, value)) = line.trim_start_matches('#').split_once(" = ") {
            shown.insert(key);
            all += &format!("{key} = {value}\n");
            let default = format!("[default: {}]", value.trim_matches('"'));
            let agrees = options.iter().any(|(name, help)| name == key && help.contains(&default));
            assert!(agrees || is_example || !line.starts_with('#'), "{line}");
        }
    }
    assert_eq!(shown, options.iter().map(|(name, _)| name.as_str()).collect());
    shell.write("l2gw.toml", all);
    shell.run("--config l2gw.toml --version").await;
}
