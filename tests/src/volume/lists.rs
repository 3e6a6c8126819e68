//! The lists of several pods as one.

use serde_json::{Value, json};

use crate::harness::{Cinder, Federation, id, texts};

/// Volumes `a` to `g`, spread over three pods whose pages hold two. Sizes fall as names rise.
async fn seven_volumes() -> (Federation, Cinder) {
    let top = Federation::start(3).await;
    top.sim.pods().iter().for_each(|pod| pod.set_page_size(2));
    let cinder = top.demo().cinder();
    for (name, zone, size) in
        [("d", 1, 4), ("a", 2, 7), ("g", 1, 1), ("c", 3, 5), ("b", 1, 6), ("f", 2, 2), ("e", 1, 3)]
    {
        let zone = format!("az{zone}");
        cinder.create(json!({"name": name, "availability_zone": zone, "size": size})).await;
    }
    (top, cinder)
}

async fn names(cinder: &Cinder, query: &str) -> String {
    texts(&cinder.list(&format!("volumes?{query}")).await, "name").concat()
}

#[tokio::test]
async fn order_filters_limit_and_offset_hold_across_pods() {
    let (_top, cinder) = seven_volumes().await;
    for (query, expected) in [
        ("sort=name:asc", "abcdefg"),
        ("sort=name", "gfedcba"),
        ("sort_key=size&sort_dir=asc", "gfedcba"),
        ("sort=availability_zone:desc,name:asc", "cafbdeg"),
        ("sort=name:asc&limit=3&offset=2", "cde"),
        ("sort=name:asc&availability_zone=az2", "af"),
        ("availability_zone=nova", ""),
        ("name=c", "c"),
        ("limit=0", ""),
    ] {
        assert_eq!(names(&cinder, query).await, expected, "{query}");
    }
    for query in ["sort=colour", "sort=name:up", "sort=name&sort_key=id", "limit=-1", "offset=x"] {
        cinder.get(&format!("volumes?{query}")).await.refused(400, "badRequest");
    }
    let counted = cinder.get("volumes?with_count=true&limit=1").await.expect(200);
    assert_eq!(counted["count"], 7);
    let summary = cinder.at(12).get("volumes/summary").await.expect(200);
    assert_eq!(summary["volume-summary"], json!({"total_count": 7, "total_size": 28}));
}

#[tokio::test]
async fn following_the_links_gives_every_item_once() {
    let (top, cinder) = seven_volumes().await;
    for volume in cinder.list("volumes").await {
        cinder.snapshot(id(&volume)).await;
    }
    for (collection, order) in [("volumes", "sort=size"), ("volumes", ""), ("snapshots", "")] {
        let (mut paged, mut next) = (Vec::new(), Some(format!("{collection}?{order}&limit=2")));
        while let Some(path) = next {
            let page = cinder.get(&path).await.expect(200);
            paged.extend(page[collection].as_array().unwrap().clone());
            let href = page[format!("{collection}_links")][0]["href"].as_str();
            next = href.map(|href| href.replace(&format!("{}/volume/v3/", top.url()), ""));
        }
        assert_eq!(paged.len(), 7);
        assert_eq!(paged, cinder.list(&format!("{collection}?{order}")).await);
    }
}

#[tokio::test]
async fn a_marker_need_not_pass_the_filter_but_must_exist() {
    let (_top, cinder) = seven_volumes().await;
    let marker = cinder.list("volumes?name=c").await.remove(0);

    let query = format!("sort=name:asc&availability_zone=az1&marker={}", id(&marker));
    assert_eq!(names(&cinder, &query).await, "deg");
    cinder.get("volumes?marker=unknown").await.refused(404, "itemNotFound");
}

#[tokio::test]
async fn an_admin_lists_all_projects_only_on_request() {
    let (top, _) = seven_volumes().await;
    let admin = top.admin().cinder();
    top.alt().cinder().create(json!({"name": "z"})).await;

    assert_eq!(admin.list("volumes").await, [Value::Null; 0]);
    assert_eq!(names(&admin, "all_tenants=1&sort=name:asc").await, "abcdefgz");
    assert_eq!(
        names(&admin, &format!("all_tenants=1&project_id={}", top.alt().project_id)).await,
        "z"
    );
}
