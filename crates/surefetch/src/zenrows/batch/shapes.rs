//! What the Batch calls send and get back.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::error::Error;
use crate::money::Quote;
use crate::provider::builtin::zenrows;
use crate::provider::{Query, made_content_type, unsupported};
use crate::request::options::is_asked_for;
use crate::request::{Format, PageOptions};
use crate::zenrows::api::Other;

/// The most tasks in one submission.
pub const MOST_TASKS: usize = 100_000;
/// The longest URL that a task may have. One longer URL refuses the whole submission.
pub const LONGEST_URL: usize = 2048;

const NAME: &str = "ZenRows Batch";
const PARAMS: &[&str] = &[
    "mode",
    "js_render",
    "js_instructions",
    "custom_headers",
    "premium_proxy",
    "proxy_country",
    "session_id",
    "original_status",
    "allowed_status_codes",
    "wait_for",
    "wait",
    "block_resources",
    "json_response",
    "css_extractor",
    "autoparse",
    "extract",
    "extract_fields",
    "response_type",
    "outputs",
];
const FLAGS: [&str; 6] = [
    "js_render",
    "custom_headers",
    "premium_proxy",
    "original_status",
    "json_response",
    "autoparse",
];

/// A job to create.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Submission {
    /// The URLs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tasks: Vec<Task>,
    /// Your own id for the job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external_id: Option<String>,
    /// A name of up to 100 characters.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Where to announce the end of each run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub webhook: Option<Webhook>,
    #[serde(flatten)]
    settings: Other,
    #[serde(skip)]
    quote: Quote,
    /// It has a schedule with more than one run.
    #[serde(skip)]
    pub(super) repeats: bool,
}

impl Submission {
    /// A job that runs at once. Options that Batch would refuse are refused here.
    pub fn new(tasks: Vec<Task>, options: &PageOptions) -> Result<Submission, Error> {
        let query = zenrows::query(options)?;
        let quote = zenrows::quote(&query);
        let mut params = Other::new();
        for (name, value) in query.0 {
            if !PARAMS.contains(&name.as_str()) {
                return Err(
                    unsupported(NAME, format!("`{name}`")).with_hint("leave it out, or use `run`")
                );
            }
            let value = if FLAGS.contains(&name.as_str()) {
                is_asked_for(&value).into()
            } else {
                value.into()
            };
            params.insert(name, value);
        }
        if !options.headers.is_empty() {
            let headers = options
                .headers
                .iter()
                .map(|(name, value)| (name.clone(), value.as_str().into()));
            params.insert("custom_headers".into(), Value::Object(headers.collect()));
        }
        if tasks.len() > MOST_TASKS {
            return Err(
                unsupported(NAME, "over 100,000 URLs in one job").with_hint("split the list")
            );
        }
        let mut settings = Other::new();
        if !params.is_empty() {
            settings.insert("zenrows_params".into(), params.into());
        }
        Ok(Submission {
            tasks,
            settings,
            quote,
            ..Submission::default()
        })
    }

    /// Keeps the job open for [`Batch::add_tasks`](super::Batch::add_tasks).
    pub fn open(mut self) -> Submission {
        self.settings.insert("status".into(), "open".into());
        self
    }

    /// Runs the job on a schedule, in place of at once. **Every run is billed.**
    pub fn scheduled(mut self, schedule: &Schedule) -> Submission {
        self.repeats = !matches!(schedule, Schedule::Once { .. });
        self.settings.insert("type".into(), "scheduled".into());
        self.settings
            .insert("schedule".into(), serde_json::json!(schedule));
        self
    }

    /// The least and the most that one run of these tasks costs, if every one is delivered.
    pub fn quote(&self) -> Quote {
        let count = self.tasks.len() as u64;
        Quote {
            low: self.quote.low.times(count),
            high: self.quote.high.times(count),
            surprise: 1,
        }
    }
}

/// One URL to GET. Tasks cannot POST here: the server retries them, so the target could act twice.
#[derive(Clone, Debug, Serialize)]
pub struct Task {
    /// The target.
    pub url: String,
    /// Your own id, echoed in the task's row: up to 128 letters, digits, `.`, `_` and `-`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub external_id: Option<String>,
}

/// When a scheduled job runs.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub enum Schedule {
    /// Once.
    Once {
        /// A local time with no offset, such as `2027-03-01T09:00:00`.
        at: String,
        /// An IANA time zone.
        timezone: String,
    },
    /// At a fixed interval of an hour or more.
    Every {
        /// The interval.
        rate: Rate,
    },
    /// At whole hours on chosen days.
    Calendar {
        /// The hours and days.
        calendar: Calendar,
        /// An IANA time zone.
        timezone: String,
    },
}

/// An interval between runs.
#[derive(Clone, Debug, Serialize)]
pub struct Rate {
    /// How many units.
    pub every: u32,
    /// `minute`, `hour` or `day`.
    pub unit: String,
}

/// The hours and days of a schedule.
#[derive(Clone, Debug, Serialize)]
pub struct Calendar {
    /// Whole hours, such as `09:00`.
    pub times_of_day: Vec<String>,
    /// The days.
    pub cadence: Cadence,
}

/// The days of a schedule.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Cadence {
    /// Every day.
    Daily {},
    /// On days of the week.
    Weekly {
        /// `mon` to `sun`.
        days: Vec<String>,
    },
    /// On days of the month.
    Monthly {
        /// 1 to 31.
        days: Vec<u8>,
    },
}

/// Which tasks a rerun takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rerun {
    /// Those that were never tried.
    Pending,
    /// Also every failed one. The API cannot leave out failures that were charged; see [`Row::is_charged_failure`].
    PendingAndFailed,
}

impl Rerun {
    /// Whether such a rerun takes this task.
    pub fn takes(self, task: &Row) -> bool {
        task.status == "pending" || (task.status == "failed" && self == Rerun::PendingAndFailed)
    }
}

/// Where a job's events go.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Webhook {
    /// An https URL.
    pub url: String,
    /// Sign each delivery. The account needs an active signing key.
    pub signature: bool,
}

/// The account's signing keys, each as `{kid, created_at}`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct SigningKeys {
    /// The key that signs.
    pub active: Option<Other>,
    /// The key that will, once the rotation is finished.
    pub candidate: Option<Other>,
}

/// A stored submission.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Job {
    /// Its id.
    pub job_id: String,
    /// `open`, `closed` or `deleted`: whether it takes tasks. Progress is in `latest_run`.
    pub status: String,
    /// Your own id for it.
    pub external_id: Option<String>,
    /// Absent before a schedule first fires.
    pub latest_run: Option<Run>,
    /// Everything else.
    #[serde(flatten)]
    pub other: Other,
}

impl Job {
    /// What one of its tasks may cost, going by the job's parameters.
    pub fn task_quote(&self) -> Quote {
        let params = self
            .other
            .get("zenrows_params")
            .and_then(Value::as_object)
            .into_iter()
            .flatten();
        let text = |value: &Value| {
            value
                .as_str()
                .map_or_else(|| value.to_string(), String::from)
        };
        zenrows::quote(&Query(
            params
                .map(|(name, value)| (name.clone(), text(value)))
                .collect(),
        ))
    }
}

/// One execution of a job.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    /// Its id.
    pub run_id: String,
    /// `running` or `pending` while it lives; then `completed`, `stopped`, `failed` or `deleted`.
    pub status: String,
    /// `paused` while it is. Its `status` does not change.
    pub pause_state: Option<String>,
    /// `pending` while its rows are still being written, and listings are short.
    pub ingest_status: Option<String>,
    /// Such as `insufficient_credits`.
    pub failure_reason: Option<String>,
    /// Its counts.
    pub stats: Stats,
    /// Everything else.
    #[serde(flatten)]
    pub other: Other,
}

impl Run {
    /// Whether it is over. A run that `completed` may still hold failed tasks.
    pub fn has_ended(&self) -> bool {
        ["completed", "stopped", "failed", "deleted"].contains(&self.status.as_str())
    }

    /// Whether it is paused, and so will not end by waiting.
    pub fn is_paused(&self) -> bool {
        !self.has_ended() && self.pause_state.as_deref() == Some("paused")
    }
}

/// A run's counts of tasks.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Stats {
    /// All of them.
    pub total: u64,
    /// Those with a page.
    pub successful: u64,
    /// Those that failed.
    pub failed: u64,
    /// Everything else. Its `spend` is indicative, not the bill.
    #[serde(flatten)]
    pub other: Other,
}

/// One task's result. It has no `Debug`, since its link grants access.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Row {
    /// Its id.
    pub task_id: String,
    /// The target.
    pub url: String,
    /// `pending`, `processing`, `successful`, `failed` or `expired`.
    pub status: String,
    /// The id that the task was given.
    pub external_id: Option<String>,
    /// The problem that Fetch would have answered with.
    pub error: Option<Other>,
    /// When it last changed, in RFC 3339.
    pub updated_at: Option<String>,
    run_id: Option<String>,
    source_run_id: Option<String>,
    #[serde(rename = "type")]
    format: Option<String>,
    pub(super) result_url: Option<String>,
}

impl Row {
    /// The run that fetched it. A partial rerun inherits rows from earlier runs.
    pub fn fetched_in(&self) -> Option<&str> {
        self.source_run_id.as_deref().or(self.run_id.as_deref())
    }

    /// Whether it failed and was still billed, as a target's 404 or 410 is. A rerun would pay again.
    pub fn is_charged_failure(&self) -> bool {
        let member = |name| self.error.as_ref().and_then(|problem| problem.get(name));
        let code = member("code")
            .and_then(Value::as_str)
            .unwrap_or_default()
            .to_ascii_uppercase();
        let status = member("status").and_then(Value::as_u64);
        self.status == "failed"
            && (matches!(code.as_str(), "RESP002" | "RESP007") || matches!(status, Some(404 | 410)))
    }

    pub(super) fn content_type(&self) -> Option<&'static str> {
        match self.format.as_deref()? {
            "html" => Some("text/html"),
            "json" => Some("application/json"),
            "plaintext" => made_content_type(Format::Text),
            other => made_content_type(other.parse().ok()?),
        }
    }
}
