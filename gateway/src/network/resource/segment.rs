use serde_json::{Value, json};
use trefoil_plugin::Caller;
use trefoil_plugin::segment::{Segment, SegmentChange};

use crate::network::error::Result;
use crate::network::wire::convert::{clearable, nullable, text};
use crate::network::wire::view::{merged, standard};
use crate::network::wire::{Attributes, Shown, Updated};

impl Shown for Segment {
    const PATH: &str = "segments";
    const ENVELOPE: &str = "segment";
    const FIXED: &[&str] = &["network_id", "network_type", "physical_network", "segmentation_id"];

    fn view(&self, _: &Caller) -> Value {
        let row = &self.row;
        let own = json!({
            "name": row.name,
            "network_id": row.network_id,
            "network_type": row.network_type,
            "physical_network": row.physical_network,
            "segmentation_id": row.segmentation_id,
        });
        merged([own, standard!(row)])
    }
}

impl Updated for Segment {
    fn read_change(body: &mut Attributes) -> Result<SegmentChange> {
        Ok(SegmentChange {
            name: body.get("name", nullable(text))?,
            description: body.get("description", clearable(text))?,
        })
    }
}
