//! Progress notifications for a call that waits.

use std::time::Duration;

use parking_lot::Mutex;
use rmcp::RoleServer;
use rmcp::model::ProgressNotificationParam;
use rmcp::service::RequestContext;
use surefetch::Observer;
use tokio::sync::Notify;

const NOTIFY_EVERY: Duration = Duration::from_secs(2);

/// What a call is doing.
#[derive(Default)]
pub(super) struct Activity {
    last_wait: Mutex<Option<Duration>>,
    changed: Notify,
}

impl Observer for Activity {
    fn waiting(&self, wait: Duration) {
        *self.last_wait.lock() = Some(wait);
        self.changed.notify_one();
    }
}

impl Activity {
    /// Tells the host now and then, and at each change, if it asked to be told. It never returns.
    pub async fn report(&self, context: &RequestContext<RoleServer>) {
        for step in 1..=u32::MAX {
            // A change and the end of the interval both call for a notification.
            let _ = tokio::time::timeout(NOTIFY_EVERY, self.changed.notified()).await;
            if let Some(token) = context.meta.get_progress_token() {
                let notification = ProgressNotificationParam::new(token, step.into())
                    .with_message(self.describe());
                // A host that is gone cancels the call by itself.
                let _ = context.peer.notify_progress(notification).await;
            }
        }
    }

    fn describe(&self) -> String {
        match *self.last_wait.lock() {
            Some(wait) => format!(
                "The last attempt failed for free; retrying after {:.1} s",
                wait.as_secs_f64()
            ),
            None => "Waiting for the provider".into(),
        }
    }
}
