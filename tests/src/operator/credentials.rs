//! Where the commands find their credentials and their endpoint.

use tokio::net::TcpListener;
use trefoil_podsim::PASSWORD;

use super::{Shell, as_saved, has};
use crate::harness::Federation;

const LIST: &str = "bindings list --os-cloud lab";

/// The password is on line 6.
fn clouds(top: &Federation) -> String {
    let url = top.sim.auth_url();
    format!(
        "clouds:
  lab:
    auth:
      auth_url: {url}
      username: admin
      password: {PASSWORD}  # not for long
      project_name: admin
      user_domain_name: Default
    regions: [Pod1, {{name: Central}}]
    identity_api_version: 3
"
    )
}

async fn federation() -> Federation {
    let top = Federation::start(1).await;
    Shell::at(&top).await;
    top
}

#[tokio::test]
async fn clouds_yaml_is_read_as_people_save_it() {
    let (top, shell) = (federation().await, Shell::bare());
    let text = clouds(&top);
    let shouted =
        text.replace("clouds", "Clouds").replace("lab", "Lab").replace("auth_url", "AUTH-URL");
    let merged = text.replace("  lab:", "  base: &base") + "  lab:\n    <<: *base\n  empty:\n";
    let others = [shouted, merged, text.replace("/v3", "/")].map(String::into_bytes);
    for content in as_saved(&text).into_iter().chain(others) {
        shell.write(".config/openstack/clouds.yaml", content);
        shell.run(LIST).await;
    }
    // The only cloud need not be named.
    shell.run("bindings list").await;
}

#[tokio::test]
async fn a_mistake_in_clouds_yaml_names_its_line_and_no_password() {
    let (top, shell) = (federation().await, Shell::bare());
    let text = clouds(&top);
    for (right, wrong, cause) in [
        ("      password", "\tpassword", "line 6 of ./clouds.yaml: indent with spaces"),
        ("password: ", "password: \"", "line "),
        (
            "password: ",
            "Username: ",
            "line 6 of ./clouds.yaml: username has another value on line 5",
        ),
        ("password: ", "pasword: ", "of ./clouds.yaml) has no password"),
        ("http://", "", "line 4 of ./clouds.yaml: auth_url: expected an http"),
        (
            "identity_api_version: 3",
            "auth_type: v3oidcpassword",
            "line 10 of ./clouds.yaml: auth_type",
        ),
        ("lab:", "other:", "there is no cloud 'lab': ./clouds.yaml has other"),
    ] {
        shell.write("clouds.yaml", text.replace(right, wrong));
        shell.fails(LIST, 2, cause).await;
    }
    let (before, after) = text.split_once(PASSWORD).unwrap();
    shell.write("clouds.yaml", [before.as_bytes(), b"gr\xfcn", after.as_bytes()].concat());
    shell.fails(LIST, 2, "line 6 of ./clouds.yaml: password: the value is not valid text").await;
}

#[tokio::test]
async fn the_password_may_be_in_secure_yaml_or_the_environment() {
    let (top, shell) = (federation().await, Shell::bare().with("OS_CLOUD", "lab"));
    shell.write("clouds.yaml", clouds(&top).replace(PASSWORD, "007"));
    shell.fails("pods list", 6, "Keystone refuses").await;
    let login = top.sim.keystone().calls("POST").pop().unwrap().body;
    assert_eq!(login["auth"]["identity"]["password"]["user"]["password"], "007");

    shell.write("secure.yaml", format!("clouds: {{lab: {{auth: {{password: {PASSWORD}}}}}}}"));
    shell.run("bindings list").await;

    // What is left over from another cloud's `openrc` must not count.
    let shell = Shell::bare().with("OS_PASSWORD", PASSWORD).with("OS_PROJECT_ID", "another");
    shell.write("clouds.yaml", clouds(&top).replace(PASSWORD, ""));
    shell.run(LIST).await;
}

#[tokio::test]
async fn a_token_or_the_service_user_will_do() {
    let top = federation().await;
    let by_token = Shell::bare()
        .with("OS_AUTH_URL", &top.sim.auth_url())
        .with("OS_TOKEN", &top.admin().token)
        .with("OS_PROJECT_ID", &format!("{}\r", top.admin().project_id));
    by_token.run("bindings list").await;

    let (shell, url) = (Shell::bare(), top.sim.auth_url());
    let config = format!(
        "[Keystone]\nAuth_URL = '{url}'\nusername = 'trefoil'\npassword = '{PASSWORD}'\nproject_name = 'service'\n"
    );
    for content in as_saved(&config) {
        shell.write("trefoil.toml", content);
        shell.run("bindings list --config trefoil.toml").await;
    }
    shell.write("trefoil.toml", config.replace("username =", "username:"));
    shell.fails("bindings list --config trefoil.toml", 2, "line 3 ").await;
}

#[tokio::test]
async fn what_stands_in_the_way_of_a_login_is_named() {
    let top = Federation::start(1).await;
    let admin = || Shell::of_admin(&top.sim);
    admin().fails("pods list", 2, "run `trefoil catalog register`, or give --endpoint").await;
    for end in ["", "/", "/admin/v1.0/"] {
        has(&admin().run(&format!("pods show Pod1 --endpoint {}{end}", top.url())).await, "az1");
    }
    admin().with("OS_USERNAME", "").fails("pods list", 2, "OS_USERNAME is not set").await;
    admin().with("OS_PROJECT_NAME", "").fails("pods list", 2, "the user has no default one").await;
    admin().fails("pods list --os-cacert absent.pem", 2, "absent.pem").await;
    let member = admin().with("OS_USERNAME", "demo").with("OS_PROJECT_NAME", "demo");
    member
        .fails(
            &format!("pods list --endpoint {}", top.url()),
            6,
            "Only an admin may use the Admin API",
        )
        .await;

    let hanging_up = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let line = format!("pods list --endpoint http://{}", hanging_up.local_addr().unwrap());
    let shell = admin();
    tokio::select! {
        () = shell.fails(&line, 7, "Trefoil") => {}
        () = async { while hanging_up.accept().await.is_ok() {} } => panic!("cannot accept"),
    }
}

#[tokio::test]
async fn a_cloud_is_put_together_as_openstacksdk_does() {
    let top = federation().await;
    let url = top.sim.auth_url();
    let user = format!("username: admin, password: {PASSWORD}, project_name: admin");
    let whole = format!("auth: {{auth_url: '{url}', {user}}}");
    let cloud = |settings: &str| format!("clouds: {{lab: {{{settings}}}}}");
    let profile = |settings: &str| format!("public-clouds: {{site: {{{settings}}}}}");
    let (right, wrong) = (format!("auth: {{auth_url: '{url}'}}"), "auth: {auth_url: nowhere}");
    let regions = |first: &str, second: &str| {
        format!("regions: [{{name: A, values: {{{first}}}}}, {{name: B, values: {{{second}}}}}, C]")
    };
    let by_region = format!("auth: {{auth_url: '{}', {user}}}", url.replace("v3", "{region_name}"));

    // `clouds.yaml`, `secure.yaml`, `clouds-public.yaml` and `OS_REGION_NAME`.
    for [clouds, secure, public, region] in [
        [&*cloud(&format!("profile: site, auth: {{{user}}}")), "", &profile(&right), ""],
        [&cloud(&format!("cloud: site, {whole}")), "", &profile(wrong), ""],
        [&cloud(&format!("profile: unknown, {whole}")), "", "", ""],
        [&cloud(&format!("profile: site, {user}")), "", &profile(&regions(wrong, &right)), "B"],
        [&cloud(&format!("{user}, {}", regions(&right, wrong))), "", "", ""],
        [&cloud(&format!("{whole}, {}", regions(wrong, wrong))), "", "", "C"],
        [&cloud(&format!("{by_region}, regions: [v3, v2]")), "", "", ""],
        [&cloud(&format!("{by_region}, region_name: [no, 2, v3]")), "", "", "v3"],
        [&cloud(&format!("{by_region}, region_name: 'v3,v2'")), "", "", "another"],
        ["clouds: {other: {}}", &cloud(&whole), "", ""],
        ["", &cloud(&whole), "", ""],
    ] {
        let shell = Shell::bare().with("OS_REGION_NAME", region);
        for (stem, text) in [("clouds", clouds), ("secure", secure), ("clouds-public", public)] {
            if !text.is_empty() {
                shell.write(&format!(".config/openstack/{stem}.yaml"), text);
            }
        }
        shell.run(LIST).await;
    }

    let shell = Shell::bare();
    shell.write("clouds.yaml", cloud(&format!("profile: site, {user}")));
    shell.fails(LIST, 2, "profile 'site' is in no clouds-public.yaml, has no auth_url").await;
    shell.write("clouds-public.yaml", profile(wrong));
    shell.fails(LIST, 2, "line 1 of ./clouds-public.yaml: auth_url").await;
    shell.write("clouds.yaml", cloud(&format!("{whole}, cacert: ~/ca.pem")));
    shell.fails(LIST, 2, shell.path("ca.pem").to_str().unwrap()).await;
}

#[tokio::test]
async fn the_variables_are_a_cloud_with_a_name() {
    let top = federation().await;
    Shell::of_admin(&top.sim).with("OS_CLOUD", "envvars").run("bindings list").await;
    Shell::of_admin(&top.sim).with("OS_CLOUD_NAME", "lab").run(LIST).await;
}

#[tokio::test]
async fn a_token_stands_in_for_single_sign_on() {
    let top = federation().await;
    let token = top.admin().token;
    let openrc = || Shell::of_admin(&top.sim).with("OS_PASSWORD", "");
    let signed_on = || openrc().with("OS_AUTH_TYPE", "v3oidcpassword").with("OS_PASSWORD", "idp");
    signed_on().fails("bindings list", 2, "set OS_TOKEN").await;
    signed_on().with("OS_TOKEN", &token).run("bindings list").await;
    openrc().with("OS_TOKEN", &token).run("bindings list").await;

    let shell = Shell::bare().with("OS_TOKEN", &token);
    let cloud = clouds(&top).replace("identity_api_version: 3", "auth_type: v3oidcpassword");
    shell.write("clouds.yaml", cloud.replace(PASSWORD, "idp"));
    shell.run(LIST).await;

    // A cloud with a password takes no token that is left over from another.
    let shell = Shell::bare().with("OS_TOKEN", "stale");
    shell.write("clouds.yaml", clouds(&top));
    shell.run(LIST).await;
}
