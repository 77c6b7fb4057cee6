//! Giving up on slow work.

use std::time::Duration;

const POLL: Duration = Duration::from_millis(100);

/// Runs `work`, unless `is_cancelled` is true before it begins or becomes so meanwhile.
pub async fn unless<T>(
    is_cancelled: &dyn Fn() -> bool,
    work: impl Future<Output = T>,
) -> Option<T> {
    let cancelled = async {
        while !is_cancelled() {
            tokio::time::sleep(POLL).await;
        }
    };
    tokio::select! {
        biased;
        () = cancelled => None,
        value = work => Some(value),
    }
}
