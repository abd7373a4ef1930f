//! The progress line of a run.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressState, ProgressStyle};
use surefetch::{Charge, Client};
use surefetch_job::JobHandle;

use crate::report::cost::Cost;

const TEMPLATE: &str = "{bar:8} {pos}/{len} {rate} {eta} left  {wide_msg}";
const REDRAW_EVERY: Duration = Duration::from_millis(200);

pub async fn draw(bar: ProgressBar, job: JobHandle, client: Client) {
    let rate = |state: &ProgressState, out: &mut dyn std::fmt::Write| {
        let decimals = usize::from(state.per_sec() < 10.0);
        let _ = write!(out, "{:.decimals$}/s", state.per_sec());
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
            "{} failed  {}  limit {}",
            progress.failed,
            Cost::of_spend(&progress.spend, |spend| in_one_unit(spend.charged)),
            limits.join("+")
        ));
        tokio::time::sleep(REDRAW_EVERY).await;
    }
}

/// Both would not fit in 80 columns.
fn in_one_unit(charge: Charge) -> Charge {
    Charge {
        credits: charge.credits.filter(|_| charge.usd.is_none()),
        ..charge
    }
}
