//! Keystone, as the clients use it.

use serde_json::json;
use trefoil_pods::{CatalogChange, CatalogEntry, Error, Service, TokenError};

use super::{Subject, column};
use crate::harness::keystone::subject_token;

contracts![
    a_token_tells_its_user_project_and_implied_roles,
    bad_logins_and_tokens_are_refused,
    the_catalog_finds_services_by_region,
    registering_in_the_catalog_again_changes_only_what_differs,
];

async fn a_token_tells_its_user_project_and_implied_roles(it: &Subject) {
    let member = it.cloud.validate(&it.owner.nova.token).await.unwrap();
    assert_eq!((&member.user_id, &member.project_id), (&it.owner.user_id, &it.owner.project_id));
    assert!(member.has_role("member") && member.has_role("reader") && !member.has_role("admin"));

    let service = it.cloud.service_identity().await.unwrap();
    assert!(["admin", "service", "member"].iter().all(|role| service.has_role(role)));
}

async fn bad_logins_and_tokens_are_refused(it: &Subject) {
    let name = format!("{}-owner", it.name);
    it.log_in(&name, &name, Some("wrong")).await.refused(401, "error");
    it.log_in(&name, "service", None).await.refused(401, "error");
    assert!(matches!(it.cloud.validate("made-up").await, Err(TokenError::Invalid)));

    let unscoped = subject_token(&it.log_in(&name, "", None).await);
    assert!(matches!(it.cloud.validate(&unscoped).await, Err(TokenError::Unscoped)));

    let mut stranger = it.owner.neutron.clone();
    stranger.token = "made-up".into();
    stranger.get("/v2.0/networks").await.refused(401, "error");
}

async fn the_catalog_finds_services_by_region(it: &Subject) {
    for (service, path) in
        [(Service::Network, "/v2.0"), (Service::Compute, "/v2.1"), (Service::Placement, "/")]
    {
        let first = it.cloud.region("Pod1").endpoint(service).await.unwrap();
        assert_eq!(first.path(), path);
        assert_ne!(first, it.cloud.region("Pod2").endpoint(service).await.unwrap());
    }
    let missing = it.cloud.region("Nowhere").endpoint(Service::Network).await;
    assert!(matches!(missing, Err(Error::NoEndpoint { .. })));
}

async fn registering_in_the_catalog_again_changes_only_what_differs(it: &Subject) {
    let name = &it.name;
    let register = async |url: &str| {
        let entry =
            CatalogEntry { service_type: name.clone(), name: name.clone(), url: url.into() };
        it.cloud.register_catalog(name, &[entry]).await.unwrap()
    };
    let first = register("http://first.invalid").await;
    let again = register("http://first.invalid").await;
    let moved = register("http://second.invalid").await;

    let endpoints = it.keystone.get(&format!("/endpoints?region_id={name}")).await.expect(200);
    let service = column(&endpoints["endpoints"], "service_id")[0];
    let duplicate = it.keystone.post("/regions", json!({"region": {"id": name}})).await;
    it.keystone.delete(&format!("/services/{service}")).await.expect(204);
    it.keystone.delete(&format!("/regions/{name}")).await.expect(204);

    let additions =
        [CatalogChange::AddedRegion(name.clone()), CatalogChange::AddedService(name.clone())];
    assert_eq!((&first[..2], first.len()), (&additions[..], 5));
    assert_eq!(again, []);
    assert!(matches!(moved[..], [CatalogChange::UpdatedEndpoint(_), _, _]), "{moved:?}");
    assert_eq!(column(&endpoints["endpoints"], "url"), ["http://second.invalid"; 3]);
    duplicate.refused(409, "error");
}
