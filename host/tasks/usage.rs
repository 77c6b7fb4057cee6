//! Adds up what runs have used.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::Serialize;

use crate::app::Errand;
use crate::base::error::Result;
use crate::model::{UsageGroup, UsageTotal};

#[derive(Serialize)]
pub struct UsageReport {
    pub by: UsageGroup,
    pub rows: Vec<UsageRow>,
    pub total: UsageTotal,
}

#[derive(Serialize)]
pub struct UsageRow {
    pub key: String,
    #[serde(flatten)]
    pub total: UsageTotal,
}

impl Errand {
    pub fn usage(&self, by: UsageGroup, within: Option<Duration>) -> Result<UsageReport> {
        let since = within.and_then(|span| Timestamp::now().checked_sub(span).ok());
        let zone = TimeZone::system();
        let mut groups: BTreeMap<String, UsageTotal> = BTreeMap::new();
        let mut total = UsageTotal { cost_usd: Some(0.0), ..UsageTotal::default() };
        for run in self.store()?.usage_since(since.unwrap_or(Timestamp::MIN))? {
            let key = match by {
                UsageGroup::Day => zone.to_datetime(run.started_at).date().to_string(),
                UsageGroup::Project => run.project.unwrap_or_default(),
                UsageGroup::Agent => run.agent,
                UsageGroup::Definition => run.definition.unwrap_or_default(),
            };
            groups.entry(key).or_default().add(run.usage);
            total.add(run.usage);
        }
        let rows = groups.into_iter().map(|(key, total)| UsageRow { key, total }).collect();
        Ok(UsageReport { by, rows, total })
    }
}
