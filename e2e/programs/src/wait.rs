use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use tokio::time::{Instant, sleep, timeout_at};

/// How long a program may take to start or stop. Generous, for overloaded machines.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// Polls `check` until it gives `Ok`. An `Err` means "not yet", and the last one is reported as what was last seen.
///
/// ```ignore
/// wait_for("an empty cloud", TIMEOUT, || async {
///     let left = cloud.list().await?.len();
///     ensure!(left == 0, "{left} instances");
///     Ok(())
/// })
/// .await?;
/// ```
pub async fn wait_for<T, F>(
    what: &str,
    timeout: Duration,
    mut check: impl FnMut() -> F,
) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let deadline = Instant::now() + timeout;
    let mut pause = Duration::from_millis(10);
    let mut seen = anyhow!("no answer");
    loop {
        match timeout_at(deadline, check()).await {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(error)) => seen = error,
            Err(_) => {}
        }
        if Instant::now() >= deadline {
            bail!("waited {timeout:?} for {what}; last seen: {seen:#}");
        }
        sleep(pause).await;
        pause = (pause * 3 / 2).min(Duration::from_millis(150));
    }
}
