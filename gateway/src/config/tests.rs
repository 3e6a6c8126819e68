use secrecy::ExposeSecret;

use super::*;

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
    assert_eq!(config.credentials.password.expose_secret(), "007");
    assert_eq!(config.network.vni_ranges, [VniRange(1..=5), VniRange(7..=9)]);
}

#[test]
fn a_file_saved_on_windows_is_read() {
    let text = format!("\u{feff}{}", KEYSTONE.replace('\n', "\r\n"));
    assert_eq!(Config::parse(&text, []).unwrap().credentials.project_name, "service");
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
