//! Tells a usage limit and a bad login from a provider's other errors.

use hyper::{HeaderMap, StatusCode};
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use crate::base::duration;
use crate::base::secrets::Secrets;
use crate::base::text::one_line;
use crate::model::Ending;

/// A CLI sits out a shorter wait by itself.
const BRIEF: SignedDuration = SignedDuration::from_secs(30);
/// For a limit whose reset time has already passed by this machine's clock.
const RETRY_PAUSE: SignedDuration = SignedDuration::from_secs(60);
const HOUR: i64 = 3600;
/// Words of an error that only the user can put right, by paying or by raising a cap.
const SPENT: &[&str] = &[
    "insufficient_quota",
    "credit_balance_exhausted",
    "spend_limit",
    "usage_not_included",
    "credit balance is too low",
    "spend cap",
    "spending cap",
    "limit: 0,",
    "insufficient_g1_credits",
];

/// Not every provider answers a bad login with a 401.
const BAD_LOGIN: &[&str] = &[
    "api_key_invalid",
    "incorrect api key",
    "invalid api key",
    "authentication failed",
    "token has been revoked",
    "token revoked",
    "security token included in the request",
    "token has expired",
];

#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    Limit {
        said: String,
        resets_at: Option<Timestamp>,
    },
    /// One that the CLI is left to wait out.
    BriefLimit {
        said: String,
        resets_at: Timestamp,
    },
    Login(String),
    Other(String),
}

impl Refusal {
    pub fn in_answer(status: StatusCode, headers: &HeaderMap, body: &str) -> Self {
        Self::at(Timestamp::now(), status, headers, body)
    }

    fn at(now: Timestamp, status: StatusCode, headers: &HeaderMap, body: &str) -> Self {
        let json: Value = serde_json::from_str(body).unwrap_or_default();
        let message = find(&json, "message").and_then(Value::as_str).unwrap_or(body);
        let said = format!("its provider answered {}: {}", status.as_u16(), one_line(message, 400));
        let words = body.to_lowercase();
        let is_limited = status == StatusCode::TOO_MANY_REQUESTS;
        let names_the_login = matches!(status.as_u16(), 400 | 403)
            && BAD_LOGIN.iter().any(|word| words.contains(word));
        if status == StatusCode::UNAUTHORIZED || names_the_login {
            return Self::Login(said);
        }
        let reset = if is_limited {
            quota_reset(now, headers, &json, &words)
        } else {
            access_regained(&words)
        };
        if let Some(time) = reset {
            let resets_at = Some(if time > now { time } else { now + RETRY_PAUSE });
            return Self::Limit { said, resets_at };
        } else if status == StatusCode::PAYMENT_REQUIRED
            || SPENT.iter().any(|word| words.contains(word))
        {
            return Self::Limit { said, resets_at: None };
        }
        match delay(headers, &json)
            .filter(|_| is_limited)
            .and_then(|wait| Some((wait, now.checked_add(wait).ok()?)))
        {
            Some((wait, time)) if wait > BRIEF => Self::Limit { said, resets_at: Some(time) },
            Some((_, time)) => Self::BriefLimit { said, resets_at: time.max(now + BRIEF) },
            None if words.contains("usage_limit_reached") => Self::Limit { said, resets_at: None },
            None => Self::Other(said),
        }
    }

    pub fn hide(&mut self, secrets: &Secrets) {
        let (Self::Limit { said, .. }
        | Self::BriefLimit { said, .. }
        | Self::Login(said)
        | Self::Other(said)) = self;
        *said = secrets.hide(said).into_owned();
    }

    /// Whether the CLI would get nowhere by trying again.
    pub fn is_final(&self) -> bool {
        matches!(self, Self::Limit { .. } | Self::Login(_))
    }
}

impl From<Refusal> for Ending {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Limit { said, resets_at } => Self::UsageLimit { said, resets_at },
            Refusal::BriefLimit { said, resets_at } => {
                Self::UsageLimit { said, resets_at: Some(resets_at) }
            }
            Refusal::Login(why) => Self::BadLogin(why),
            Refusal::Other(said) => Self::ModelFailed(said),
        }
    }
}

/// The first field of this name, at any depth.
fn find<'a>(value: &'a Value, name: &str) -> Option<&'a Value> {
    match value {
        Value::Object(fields) => {
            fields.get(name).or_else(|| fields.values().find_map(|field| find(field, name)))
        }
        Value::Array(items) => items.iter().find_map(|item| find(item, name)),
        _ => None,
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// When the allowance of a subscription or of a day begins again.
fn quota_reset(
    now: Timestamp,
    headers: &HeaderMap,
    json: &Value,
    words: &str,
) -> Option<Timestamp> {
    let second = if header(headers, "anthropic-ratelimit-unified-status") == Some("rejected") {
        header(headers, "anthropic-ratelimit-unified-reset")?.parse().ok()?
    } else if words.contains("usage_limit_reached") {
        let from_now = || now.as_second().checked_add(find(json, "resets_in_seconds")?.as_i64()?);
        find(json, "resets_at").and_then(Value::as_i64).or_else(from_now)?
    } else if words.contains("\"quota_exhausted\"") {
        return find(json, "quotaResetTimeStamp")?.as_str()?.parse().ok();
    } else if words.contains("perday") && !words.contains("limit: 0,") {
        // Google's day ends at midnight in California, which is 08:00 UTC at the latest.
        (now.as_second() - 8 * HOUR).div_euclid(24 * HOUR) * 24 * HOUR + 32 * HOUR
    } else {
        return None;
    };
    Timestamp::from_second(second).ok()
}

/// Anthropic gives the end of a cap that the user has set only in words.
fn access_regained(words: &str) -> Option<Timestamp> {
    let (_, rest) = words.split_once("you will regain access on ")?;
    let (time, _) = rest.split_once(" utc")?;
    format!("{}Z", time.replace(" at ", "T")).parse().ok()
}

fn delay(headers: &HeaderMap, json: &Value) -> Option<SignedDuration> {
    let in_body = || duration::parse(find(json, "retryDelay")?.as_str()?).ok()?.try_into().ok();
    let seconds = header(headers, "retry-after").and_then(|seconds| seconds.parse().ok());
    seconds.and_then(|seconds| SignedDuration::try_from_secs_f64(seconds).ok()).or_else(in_body)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What an answer at noon is taken for.
    fn kind(status: u16, headers: &[(&'static str, &str)], body: &str) -> String {
        let headers = headers
            .iter()
            .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()))
            .collect();
        let noon = "2027-01-04T12:00:00Z".parse().unwrap();
        match Refusal::at(noon, StatusCode::from_u16(status).unwrap(), &headers, body) {
            Refusal::Limit { resets_at: Some(time), .. } => time.strftime("%d %H:%M").to_string(),
            Refusal::Limit { .. } => "spent".into(),
            Refusal::BriefLimit { .. } => "brief".into(),
            Refusal::Login(_) => "login".into(),
            Refusal::Other(_) => "other".into(),
        }
    }

    #[test]
    fn each_provider_s_refusals_are_told_apart() {
        let unified = [
            ("anthropic-ratelimit-unified-status", "rejected"),
            ("anthropic-ratelimit-unified-reset", "1799071200"),
        ];
        assert_eq!(kind(429, &unified, "{}"), "04 14:00");
        assert_eq!(kind(429, &[("retry-after", "3")], "{}"), "brief");
        assert_eq!(kind(429, &[("retry-after", "600")], "{}"), "04 12:10");
        assert_eq!(kind(529, &[("retry-after", "600")], "{}"), "other");
        for (status, body, expected) in [
            (429, r#"{"error":{"type":"usage_limit_reached","resets_at":1799071200}}"#, "04 14:00"),
            (429, r#"{"error":{"type":"usage_limit_reached","resets_at":5}}"#, "04 12:01"),
            (429, r#"{"error":{"type":"usage_limit_reached"}}"#, "spent"),
            (
                429,
                r#"[{"reason":"QUOTA_EXHAUSTED","quotaResetTimeStamp":"2027-01-06T01:00:00Z"}]"#,
                "06 01:00",
            ),
            (429, r#"{"quotaId":"RequestsPerDayPerProject","retryDelay":"36s"}"#, "05 08:00"),
            (429, r#"{"quotaId":"RequestsPerMinute","retryDelay":"6.5s"}"#, "brief"),
            (429, r#"{"error":{"code":"insufficient_quota"}}"#, "spent"),
            (400, "You will regain access on 2027-02-01 at 00:00 UTC.", "01 00:00"),
            (400, "Your credit balance is too low", "spent"),
            (400, r#"{"details":[{"reason":"API_KEY_INVALID"}]}"#, "login"),
            (401, "", "login"),
            (403, "OAuth token has been revoked", "login"),
            (403, "no access to this model", "other"),
            (429, "<html>", "other"),
        ] {
            assert_eq!(kind(status, &[], body), expected, "{body}");
        }
    }
}
