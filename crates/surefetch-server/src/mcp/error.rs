//! Why a tool refused a call. None of these costs anything.

use surefetch::Phrase;

#[derive(Debug, thiserror::Error)]
pub(super) enum ToolError {
    #[error(transparent)]
    Job(#[from] surefetch_job::Error),
    #[error("`{name}` is required: {description}")]
    MissingArgument { name: String, description: String },
    #[error("{tool} has no parameter `{name}`; it takes: {}", known.join(", "))]
    UnknownArgument {
        tool: String,
        name: String,
        known: Vec<String>,
    },
    #[error("`{name}` must be as its schema says: {source}")]
    BadArgument {
        name: String,
        source: serde_json::Error,
    },
    #[error(transparent)]
    BadDuration(#[from] surefetch_job::BadDuration),
    #[error("{0}; the page is kept, so read it without select, or with another")]
    TooComplex(#[from] surefetch_page::TooComplex),
    #[error("those options are for following links; set `follow` too")]
    NothingToFollow,
    #[error("`urls` must hold from 1 to 100,000 URLs")]
    UrlCount,
    #[error("there is no job with that job_id; use one from start_job")]
    UnknownJob,
    #[error(
        "that job is still running; give it another list, max_spend or other options when job_status says that it has ended"
    )]
    JobIsRunning,
    #[error("there is no page with that page_id; use one from fetch, extract or job_results")]
    UnknownPage,
    #[error(
        "this page was bought as Markdown, which has no elements to select; read its text instead"
    )]
    BoughtAsMarkdown,
    #[error("the call was cancelled")]
    Cancelled,
}

pub(super) type Result<T, E = ToolError> = std::result::Result<T, E>;

impl ToolError {
    /// The cause and the next step. The library names its options as these tools do.
    pub fn explanation(&self) -> Phrase {
        match self {
            ToolError::Job(error) => error.explanation(),
            _ => self.to_string().into(),
        }
    }
}

impl From<surefetch::Error> for ToolError {
    fn from(error: surefetch::Error) -> ToolError {
        ToolError::Job(error.into())
    }
}

impl From<surefetch_page::SelectorError> for ToolError {
    fn from(error: surefetch_page::SelectorError) -> ToolError {
        ToolError::Job(error.into())
    }
}
