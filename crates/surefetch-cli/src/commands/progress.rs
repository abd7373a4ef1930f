//! The progress line of a run.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressState, ProgressStyle};
use surefetch::Client;
use surefetch_job::JobHandle;

use crate::report::cost::Cost;

const TEMPLATE: &str = "{bar:24} {pos}/{len} pages  {rate}  {eta} left  {wide_msg}";
const REDRAW_EVERY: Duration = Duration::from_millis(200);

pub async fn draw(bar: ProgressBar, job: JobHandle, client: Client) {
    let rate = |state: &ProgressState, out: &mut dyn std::fmt::Write| {
        let _ = write!(out, "{:.1}/s", state.per_sec());
    };
    bar.set_style(
        ProgressStyle::with_template(TEMPLATE)
            .expect("a valid template")
            .with_key("rate", rate),
    );
    while !bar.is_hidden() {
        let progress = job.progress();
        let limits: Vec<_> = client
            .load()
            .iter()
            .map(|load| load.limit.to_string())
            .collect();
        bar.set_length(progress.total);
        bar.set_position(progress.fetched + progress.failed);
        bar.set_message(format!(
            "limit {}  spent {}  failed {}",
            limits.join("+"),
            Cost::of_spend(&progress.spend, |spend| spend.charged),
            progress.failed
        ));
        tokio::time::sleep(REDRAW_EVERY).await;
    }
}
