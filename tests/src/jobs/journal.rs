//! The journal of changes, on whichever engine the tests use.

use trefoil_store::journal::{self, Items, Position};
use trefoil_store::{DbErr, Tx};
use uuid::Uuid;

use crate::harness::Federation;

#[tokio::test]
async fn a_reader_gets_each_later_change_or_is_told_to_read_all() {
    let top = Federation::start(0).await;
    let (store, subject) = (&top.app().store, Uuid::new_v4());
    let note = async |items: Vec<Items>| {
        let write = async |tx: Tx| {
            for items in items.clone() {
                tx.note(subject, items).await?;
            }
            tx.note(Uuid::new_v4(), Items::All).await?;
            journal::prune(&tx).await
        };
        store.write::<_, DbErr, _>(write).await.unwrap();
        journal::position(store.read(), subject).await.unwrap()
    };
    let since =
        async |position| journal::since::<u32>(store.read(), subject, position).await.unwrap();

    let first = note(vec![Items::one(1)]).await;
    note(vec![Items::one(2), Items::one(3)]).await;
    let third = note(vec![Items::one(2)]).await;
    assert_eq!(since(Position::default()).await, Some((third, vec![1, 2, 3])));
    assert_eq!(since(first).await, Some((third, vec![2, 3])));
    assert_eq!(since(third).await, Some((third, vec![])));

    let all = note(vec![Items::one(4), Items::All]).await;
    assert_eq!(since(third).await, None);
    note((0..1000).map(Items::one).collect()).await;
    assert_eq!(since(all).await, None);
}
