use std::collections::BTreeSet;

use secrecy::ExposeSecret;
use trefoil_pods::{Account, Login};

use super::*;

const SAMPLE: &str = include_str!("../../../packaging/trefoil.toml");

const KEYSTONE: &str = r#"[keystone]
auth_url = "http://keystone.test/v3"
username = "trefoil"
password = "hunter2"
project_name = "service"
"#;

fn parse(more: &str, variables: &[(&str, &str)]) -> Result<Config, ConfigError> {
    let variables = variables.iter().map(|&(name, value)| (name.into(), value.into()));
    Config::parse(&format!("{KEYSTONE}{more}"), variables)
}

fn account(config: Config) -> Account {
    let Login::Password(account) = config.credentials.login else { panic!("not a password") };
    account
}

#[test]
fn a_secret_may_be_in_a_file_as_any_editor_saves_it() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let key = format!("password_file = {:?}", file.path());
    let read = |content: &[u8]| {
        std::fs::write(&file, content).unwrap();
        Config::parse(&KEYSTONE.replace("password = \"hunter2\"", &key), [])
    };
    for content in [&b" a b"[..], b" a b\n", b"\xef\xbb\xbf a b\r\n", b"\xff\xfe \0a\0 \0b\0"] {
        assert_eq!(account(read(content).unwrap()).password.expose_secret(), " a b");
    }
    for (content, cause) in [(&b"\n"[..], "is empty"), (b"a\nb", "one line"), (b"\xe9", "UTF-8")] {
        let error = read(content).unwrap_err().to_string();
        assert!(error.contains("keystone.password_file") && error.contains(cause), "{error}");
    }
    for both in [&key, "application_credential_id = 'a'"] {
        assert!(parse(both, &[]).unwrap_err().to_string().contains("password is set too"));
    }
}

#[test]
fn a_mistake_in_the_file_names_its_key_and_line() {
    for (section, line, cause) in [
        ("api", "lisen = 'x'", "unknown key api.lisen"),
        ("apl", "listen = 'x'", "unknown key apl.listen"),
        ("api", "listen = 19999", "api.listen: '19999' is not an address"),
        ("api", "public_url = 'gateway:80'", "api.public_url: expected an http"),
        ("api", "region = ''", "api.region: the value is empty"),
        ("database", "url = 'trefoil.db'", "database.url: the URL must start"),
        ("jobs", "workers = 0", "jobs.workers: '0' is not a whole number from 1"),
        ("jobs", "workers = 1.5", "jobs.workers: expected text, a whole number"),
        ("jobs", "workers = [1]", "jobs.workers: expected one value"),
        ("pods", "raise_quotas = 'maybe'", "pods.raise_quotas: 'maybe' is neither"),
        ("quotas", "port = -2", "quotas.port: '-2'"),
        ("network", "vni_ranges = ['9:1']", "network.vni_ranges: '9:1' is not a valid range"),
        ("network", "vni_ranges = ['1:9', '9:20']", "network.vni_ranges: 1:9 overlaps 9:20"),
        ("network", "vlan_ranges = 'a:1:9,a:5:6'", "network.vlan_ranges: a:1:9 overlaps a:5:6"),
        ("network", "tenant_network_type = 'provider'", "network.tenant_network_type: 'provider'"),
        ("network", "tenant_network_type = 'vlan'", "needs a range in network.vlan_ranges"),
    ] {
        let error = parse(&format!("[{section}]\n{line}"), &[]).unwrap_err().to_string();
        assert!(error.starts_with("line 7 ") && error.contains(cause), "{line}: {error}");
    }
}

#[test]
fn a_mistake_in_the_environment_names_its_variable() {
    for (name, value) in [("TREFOIL_API__LISEN", "x"), ("TREFOIL_NETWORK__VNI_RANGES", "0:5")] {
        let error = parse("", &[(name, value)]).unwrap_err().to_string();
        assert!(error.contains(name), "{error}");
    }
}

#[test]
fn the_environment_overrides_the_file() {
    let variables = [
        ("TREFOIL_JOBS__WORKERS", "3"),
        ("TREFOIL_KEYSTONE__PASSWORD", "007"),
        ("TREFOIL_NETWORK__VNI_RANGES", "1:5, 7:9"),
        ("TREFOIL_LOG", "debug"),
    ];
    let config = parse("[jobs]\nworkers = 8", &variables).unwrap();
    assert_eq!(config.jobs.workers, 3);
    assert_eq!(account(config.clone()).password.expose_secret(), "007");
    assert_eq!(config.network.vni_ranges, [VniRange(1..=5), VniRange(7..=9)]);
}

#[test]
fn a_file_saved_on_windows_is_read() {
    let text = format!("\u{feff}{}", KEYSTONE.replace('\n', "\r\n"));
    assert_eq!(account(Config::parse(&text, []).unwrap()).project_name, "service");
}

#[test]
fn a_misspelt_required_key_is_unknown_and_an_absent_one_is_missing() {
    let error = |text: &str| Config::parse(text, []).unwrap_err().to_string();
    assert!(error(&KEYSTONE.replace("username", "user")).contains("unknown key keystone.user"));
    assert!(error("").contains("TREFOIL_KEYSTONE__AUTH_URL"));
}

#[test]
fn passwords_stay_out_of_messages() {
    let broken = Config::parse(&KEYSTONE.replace("hunter2\"", "hunter2"), []).unwrap_err();
    let config = parse("[database]\nurl = 'postgres://me:hunter2@db/trefoil'", &[]).unwrap();
    let text = format!("{broken} {config:?}");
    assert!(text.starts_with("line 4 ") && !text.contains("hunter2"), "{text}");
}

#[test]
fn letter_case_does_not_matter_but_cannot_hide_a_second_value() {
    let config = parse("Interface = 'Internal'\n[JOBS]\nWorkers = 3", &[]).unwrap();
    assert_eq!((config.jobs.workers, &*config.clients.interface), (3, "internal"));
    let error = parse("Password = 'other'", &[]).unwrap_err().to_string();
    assert!(error.contains("line 4 ") && error.contains("line 6 "), "{error}");
}

#[test]
fn a_key_in_the_wrong_section_is_shown_its_own() {
    let error = parse("workers = 3", &[]).unwrap_err().to_string();
    assert!(error.ends_with("keystone.workers; did you mean jobs.workers?"), "{error}");
}

#[test]
fn the_sample_has_every_key_with_its_default() {
    let mut keys = Keys::from_toml(SAMPLE).unwrap();
    let defaults = format!("{:?}", Config::read(&mut keys).unwrap());

    let (mut section, mut is_example) = ("", false);
    let (mut shown, mut spelt_out) = (BTreeSet::new(), String::new());
    for line in SAMPLE.lines() {
        if line.starts_with("# ") {
            is_example = line.ends_with("Example:");
        } else if let Some((name, value)) = line.trim_start_matches('#').split_once(" = ") {
            shown.insert(format!("{section}.{name}"));
            if !is_example {
                spelt_out += &format!("{section}.{name} = {value}\n");
            }
        } else {
            section =
                Some(line.trim_matches(['[', ']'])).filter(|it| !it.is_empty()).unwrap_or(section);
        }
    }
    assert_eq!(shown, keys.known, "packaging/trefoil.toml must list the keys that are read");
    assert_eq!(format!("{:?}", Config::parse(&spelt_out, []).unwrap()), defaults);
}
