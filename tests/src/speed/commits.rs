//! Transactions that share a commit still succeed and fail each by itself.

use std::collections::BTreeSet;

use futures::future::join_all;
use sea_orm::{ConnectionTrait, EntityTrait};
use tokio::sync::Notify;
use trefoil_store::table::{Tag, tag};
use trefoil_store::value::Text;
use trefoil_store::{DbErr, Store, Tx};
use uuid::Uuid;

use crate::harness::Federation;

/// Reading has the insert sent.
async fn add(tx: &Tx, name: impl ToString) -> Result<(), DbErr> {
    tx.insert(Tag { resource_id: Text(Uuid::nil()), tag: name.to_string() }).await?;
    tag::Entity::find().one(tx.db()).await.map(drop)
}

async fn stored(store: &Store) -> BTreeSet<String> {
    tag::Entity::find().all(store.read()).await.unwrap().into_iter().map(|row| row.tag).collect()
}

#[tokio::test]
async fn of_many_at_once_exactly_those_that_succeed_are_kept() {
    let top = Federation::start(0).await;
    let store = &top.app().store;
    let write = async |number: u32| {
        let work = async |tx| {
            add(&tx, number).await?;
            if number.is_multiple_of(3) { Err(DbErr::Custom("refused".into())) } else { Ok(()) }
        };
        let is_kept = store.write(work).await.is_ok();
        assert_eq!(stored(store).await.contains(&number.to_string()), is_kept, "{number}");
        is_kept
    };

    let outcomes = join_all((0..60).map(write)).await;

    assert_eq!(outcomes, Vec::from_iter((0..60).map(|number| number % 3 != 0)));
    assert_eq!(stored(store).await.len(), 40);
}

#[tokio::test]
async fn one_that_is_dropped_half_way_takes_nobody_with_it() {
    let top = Federation::start(0).await;
    let (store, has_written) = (&top.app().store, Notify::new());
    let never_ending = store.write(async |tx| {
        add(&tx, "dropped").await?;
        has_written.notify_one();
        std::future::pending::<Result<(), DbErr>>().await
    });
    let dropped = async {
        tokio::select! {
            _ = never_ending => unreachable!(),
            () = has_written.notified() => {}
        }
    };

    let (before, (), after) = tokio::join!(
        store.write(async |tx| add(&tx, "before").await),
        dropped,
        store.write(async |tx| add(&tx, "after").await),
    );

    before.and(after).unwrap();
    assert_eq!(Vec::from_iter(stored(store).await), ["after", "before"]);
}

#[tokio::test]
async fn more_failures_than_there_are_connections_use_up_none() {
    let top = Federation::start(0).await;
    let store = &top.app().store;
    for number in 0..40 {
        assert!(store.read().execute_unprepared("SELECT nothing FROM nowhere").await.is_err());
        let refused = store.write(async |tx| {
            add(&tx, number).await?;
            tx.db().execute_unprepared("SELECT nothing FROM nowhere").await
        });
        assert!(refused.await.is_err());
    }

    store.write(async |tx| add(&tx, "kept").await).await.unwrap();
    assert_eq!(Vec::from_iter(stored(store).await), ["kept"]);
}

#[tokio::test]
async fn a_write_that_was_held_back_still_fails_its_transaction() {
    let top = Federation::start(0).await;
    let store = &top.app().store;
    store.write(async |tx| add(&tx, "taken").await).await.unwrap();

    let twice = store.write(async |tx| {
        add(&tx, "beside").await?;
        tx.insert(Tag { resource_id: Text(Uuid::nil()), tag: "taken".into() }).await
    });

    assert!(twice.await.is_err());
    assert_eq!(Vec::from_iter(stored(store).await), ["taken"]);
}
