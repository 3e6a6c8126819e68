//! Servers, flavors, key pairs, server groups and compute quotas.

use sea_orm_migration::prelude::*;

use crate::schema::{boolean, integer, json, string, table, text, time, uuid, word};

#[derive(DeriveMigrationName)]
pub(crate) struct Migration;

#[async_trait::async_trait]
impl MigrationTrait for Migration {
    async fn up(&self, manager: &SchemaManager) -> Result<(), DbErr> {
        table(manager, "boots")
            .required([uuid("id"), uuid("pod_id"), string("project_id"), string("user_id")])
            .required([text("name"), word("status"), string("host"), text("image_id")])
            .required([string("flavor_name"), integer("cores"), integer("ram"), json("pending")])
            .required([time("created_at"), time("updated_at")])
            .optional([uuid("server_id"), word("reservation_id"), uuid("group_id")])
            .key(&["id"])
            .belongs("pod_id", "pods")
            .unique(&["server_id"])
            .index(&["pod_id"])
            .index(&["project_id"])
            .index(&["group_id"])
            .index(&["reservation_id"])
            .create()
            .await?;

        table(manager, "flavors")
            .required([string("id"), string("name"), json("size"), boolean("is_public")])
            .required([json("extra_specs"), json("projects"), json("copies")])
            .required([boolean("deleted"), time("created_at")])
            .optional([text("description")])
            .key(&["id"])
            .create()
            .await?;

        table(manager, "key_pairs")
            .required([uuid("id"), string("user_id"), string("name"), word("kind")])
            .required([text("public_key"), string("fingerprint"), time("created_at")])
            .key(&["id"])
            .unique(&["user_id", "name"])
            .create()
            .await?;

        table(manager, "server_groups")
            .required([uuid("id"), string("project_id"), string("user_id"), string("name")])
            .required([word("policy"), time("created_at")])
            .optional([integer("max_server_per_host")])
            .key(&["id"])
            .index(&["project_id"])
            .create()
            .await?;

        table(manager, "compute_copies")
            .required([uuid("top_id"), uuid("pod_id"), word("kind"), string("user_id")])
            .required([string("name"), boolean("is_leftover")])
            .optional([uuid("bottom_id")])
            .key(&["top_id", "pod_id"])
            .belongs("pod_id", "pods")
            .index(&["pod_id", "is_leftover"])
            .create()
            .await?;

        table(manager, "compute_quotas")
            .required([string("project_id"), word("resource"), integer("maximum")])
            .key(&["project_id", "resource"])
            .create()
            .await
    }
}
