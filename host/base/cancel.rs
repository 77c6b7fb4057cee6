//! Giving up on slow work.

use std::time::Duration;

const POLL: Duration = Duration::from_millis(100);

/// Returns once `is_cancelled` is true.
pub async fn until(is_cancelled: &dyn Fn() -> bool) {
    while !is_cancelled() {
        tokio::time::sleep(POLL).await;
    }
}

/// Runs `work`, unless `is_cancelled` is true before it begins or becomes so meanwhile.
pub async fn unless<T>(
    is_cancelled: &dyn Fn() -> bool,
    work: impl Future<Output = T>,
) -> Option<T> {
    tokio::select! {
        biased;
        () = until(is_cancelled) => None,
        value = work => Some(value),
    }
}
