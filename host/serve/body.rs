//! Reading a request's body, and the limits on the memory that it takes, as bytes and once parsed.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::StatusCode;
use http_body_util::BodyExt;
use hyper::body::Body as _;
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::Refusal;
use crate::config::Mib;

const MAX_VALUES: usize = 20_000;
/// Well below the parser's own limit, so that what is stored inside a task can be read again.
const MAX_DEPTH: usize = 64;
/// About what one value takes once it is parsed, however short its text.
const BYTES_PER_VALUE: usize = 256;
/// Each request has this much to itself, so large ones never keep out an ordinary one.
const OWN_BYTES: usize = 32 * 1024;
const MIN_SHARED_BYTES: usize = 32 << 20;
const MAX_POLL_BYTES: usize = 256;

pub struct BodyReader {
    limit: Mib,
    time: Duration,
    /// A permit for each KiB that the requests in progress share.
    shared: Arc<Semaphore>,
}

/// A request's share of the memory. It is kept for as long as the parsed request is.
#[derive(Default)]
pub struct Reservation(Option<OwnedSemaphorePermit>);

impl BodyReader {
    pub fn new(limit: Mib, time: Duration) -> Self {
        let bytes = MIN_SHARED_BYTES.max(2 * limit.bytes() as usize);
        Self { limit, time, shared: Arc::new(Semaphore::new(bytes / 1024)) }
    }

    /// Returns a body that is safe to parse. It may still not be JSON.
    pub async fn read(&self, body: Body) -> Result<(Vec<u8>, Reservation), Refusal> {
        let mut reservation = Reservation::default();
        let received = tokio::time::timeout(self.time, self.receive(body, &mut reservation)).await;
        let bytes = received.map_err(|_| {
            Refusal::Http(StatusCode::REQUEST_TIMEOUT, "the request took too long to arrive".into())
        })??;
        self.reserve(&mut reservation, bytes.len() + count_values(&bytes)? * BYTES_PER_VALUE)?;
        Ok((bytes, reservation))
    }

    /// Memory is reserved as the bytes come, so a slow sender holds only what it has sent.
    async fn receive(
        &self,
        mut body: Body,
        reservation: &mut Reservation,
    ) -> Result<Vec<u8>, Refusal> {
        self.check_size(body.size_hint().lower())?;
        let mut bytes = Vec::new();
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|_| {
                Refusal::Http(StatusCode::BAD_REQUEST, "the body is cut short or garbled".into())
            })?;
            let Some(data) = frame.data_ref() else { continue };
            let size = bytes.len() + data.len();
            self.check_size(size as u64)?;
            self.reserve(reservation, size)?;
            bytes.extend_from_slice(data);
        }
        Ok(bytes)
    }

    fn check_size(&self, bytes: u64) -> Result<(), Refusal> {
        if bytes > self.limit.bytes() {
            return Err(too_large(format!("a request may be at most {}", self.limit)));
        }
        Ok(())
    }

    /// Grows `reservation` to `bytes`. It never waits: half-read requests would wait for each other.
    fn reserve(&self, reservation: &mut Reservation, bytes: usize) -> Result<(), Refusal> {
        let held = reservation.0.as_ref().map_or(0, OwnedSemaphorePermit::num_permits);
        let missing = (bytes.saturating_sub(OWN_BYTES) / 1024).saturating_sub(held);
        if missing == 0 {
            return Ok(());
        }
        let more = self.shared.clone().try_acquire_many_owned(missing as u32);
        let more = more.map_err(|_| Refusal::Busy("too many large requests at once".into()))?;
        match &mut reservation.0 {
            Some(permit) => permit.merge(more),
            None => reservation.0 = Some(more),
        }
        Ok(())
    }
}

fn too_large(why: String) -> Refusal {
    Refusal::Http(StatusCode::PAYLOAD_TOO_LARGE, why)
}

/// Walks the JSON without building it. Each binding reports a syntax error itself, when it parses.
fn count_values(json: &[u8]) -> Result<usize, Refusal> {
    // Polls are the commonest requests, and are too small to pass a limit.
    if json.len() <= MAX_POLL_BYTES && memchr::memchr2_iter(b'[', b'{', json).count() <= MAX_DEPTH {
        return Ok(0);
    }
    let mut values = 0;
    let counter = Counter { values: &mut values, depth: 0 };
    match counter.deserialize(&mut serde_json::Deserializer::from_slice(json)) {
        Err(error) if values > MAX_VALUES => Err(too_large(error.to_string())),
        Err(error) if error.is_data() => {
            Err(Refusal::Http(StatusCode::BAD_REQUEST, error.to_string()))
        }
        _ => Ok(values),
    }
}

struct Counter<'a> {
    values: &'a mut usize,
    depth: usize,
}

impl Counter<'_> {
    fn inner(&mut self) -> Counter<'_> {
        Counter { values: self.values, depth: self.depth + 1 }
    }
}

impl<'de> DeserializeSeed<'de> for Counter<'_> {
    type Value = ();

    fn deserialize<D: de::Deserializer<'de>>(self, json: D) -> Result<(), D::Error> {
        *self.values += 1;
        if *self.values > MAX_VALUES {
            Err(de::Error::custom(format!("a request may hold at most {MAX_VALUES} JSON values")))
        } else if self.depth > MAX_DEPTH {
            Err(de::Error::custom(format!("JSON may be nested at most {MAX_DEPTH} deep")))
        } else {
            json.deserialize_any(self)
        }
    }
}

impl<'de> Visitor<'de> for Counter<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut list: A) -> Result<(), A::Error> {
        while list.next_element_seed(self.inner())?.is_some() {}
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut object: A) -> Result<(), A::Error> {
        while let Some(key) = object.next_key::<String>()? {
            // serde_json parses the text under such a key as more JSON, which would go uncounted.
            if key.starts_with("$serde_json::private::") {
                return Err(de::Error::custom("keys that begin with $serde_json are reserved"));
            }
            object.next_value_seed(self.inner())?;
        }
        Ok(())
    }

    fn visit_str<E>(self, _: &str) -> Result<(), E> {
        Ok(())
    }

    fn visit_u64<E>(self, _: u64) -> Result<(), E> {
        Ok(())
    }

    fn visit_i64<E>(self, _: i64) -> Result<(), E> {
        Ok(())
    }

    fn visit_f64<E>(self, _: f64) -> Result<(), E> {
        Ok(())
    }

    fn visit_bool<E>(self, _: bool) -> Result<(), E> {
        Ok(())
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        Ok(())
    }
}
