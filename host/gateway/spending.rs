//! What a run's calls have used, and what that costs.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};

use bytes::Bytes;
use hyper::{HeaderMap, StatusCode};
use tokio::sync::mpsc::UnboundedSender;

use super::meter::{Meter, Reading};
use super::{Notice, Refusal, prices};
use crate::model::{Price, Usage};

pub struct Spending {
    prices: BTreeMap<String, Price>,
    notices: UnboundedSender<Notice>,
    entries: Mutex<Entries>,
}

#[derive(Default)]
struct Entries {
    ended: Option<Usage>,
    /// A CLI makes its next call as soon as it has the last event of one, which may not have ended yet.
    open: HashMap<u64, Usage>,
    next_id: u64,
}

impl Spending {
    pub fn new(prices: BTreeMap<String, Price>, notices: UnboundedSender<Notice>) -> Self {
        Self { prices, notices, entries: Mutex::default() }
    }

    pub fn total(&self) -> Option<Usage> {
        let entries = self.entries();
        entries.ended.iter().chain(entries.open.values()).copied().reduce(Usage::plus)
    }

    pub fn has_price(&self, model: &str) -> bool {
        prices::find(&self.prices, model).is_some()
    }

    pub fn begin(self: &Arc<Self>, model: String, request_bytes: usize) -> Call {
        let mut entries = self.entries();
        entries.next_id += 1;
        Call {
            spending: self.clone(),
            id: entries.next_id,
            model,
            meter: Some(Meter::new(request_bytes)),
        }
    }

    fn entries(&self) -> MutexGuard<'_, Entries> {
        self.entries.lock().expect("nothing panics with the lock held")
    }
}

/// It is entered for good when it is dropped, however it ended.
pub struct Call {
    spending: Arc<Spending>,
    id: u64,
    model: String,
    meter: Option<Meter>,
}

impl Call {
    /// For one that the provider refused, or never got.
    pub fn cost_nothing(mut self) {
        self.meter = None;
    }

    pub fn answered(&mut self, headers: &HeaderMap) {
        if let Some(meter) = &mut self.meter {
            meter.expect(headers);
        }
    }

    pub fn count(&mut self, bytes: Bytes) {
        if let Some(reading) = self.meter.as_mut().and_then(|meter| meter.read(bytes)) {
            self.spending.entries().open.insert(self.id, self.priced(&reading));
        }
    }

    fn priced(&self, reading: &Reading) -> Usage {
        let price = prices::find(&self.spending.prices, &format!("{}{}", self.model, reading.tier));
        Usage {
            input_tokens: Some(reading.tokens.all_input()),
            output_tokens: Some(reading.tokens.output),
            cost_usd: reading.cost_usd.or(price.map(|price| price.of(reading.tokens))),
            estimated: reading.is_estimate,
        }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        let Some(meter) = self.meter.take() else { return };
        let (reading, error) = meter.finish();
        let usage = reading.map(|reading| self.priced(&reading));
        let mut entries = self.spending.entries();
        entries.open.remove(&self.id);
        entries.ended = entries.ended.into_iter().chain(usage).reduce(Usage::plus);
        let notice = error.map_or(Notice::Answered, |error| {
            let refusal = Refusal::in_answer(StatusCode::OK, &HeaderMap::new(), &error.to_string());
            Notice::Refused { ends_the_run: refusal.is_final(), refusal }
        });
        // Nobody listens once the run has ended.
        let _ = self.spending.notices.send(notice);
    }
}
