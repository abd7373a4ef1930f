//! A folder of exchanges with real providers, and a server that gives their answers again.
//!
//! Each exchange is `NAME.json`, with the answer's body beside it in `NAME.body`.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use url::Url;

/// They describe the connection that was recorded, and the body has been decoded.
const STALE_HEADERS: [&str; 4] = [
    "connection",
    "content-encoding",
    "content-length",
    "transfer-encoding",
];

/// One request and its answer.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Recorded {
    /// The request's method.
    pub method: String,
    /// The request's whole URL.
    pub url: String,
    /// The request's headers.
    pub request_headers: Vec<(String, String)>,
    /// The request's body.
    pub request_body: String,
    /// The answer's status, if its head came.
    pub status: Option<u16>,
    /// The answer's headers.
    pub headers: Vec<(String, String)>,
    /// Whether all of the answer came.
    pub is_whole: bool,
    /// The answer's body.
    #[serde(skip)]
    pub body: Bytes,
}

impl Recorded {
    /// Writes its two files.
    pub fn save(&self, folder: &Path, name: &str) -> io::Result<()> {
        std::fs::write(folder.join(format!("{name}.body")), &self.body)?;
        std::fs::write(
            folder.join(format!("{name}.json")),
            serde_json::to_vec_pretty(self)?,
        )
    }

    /// Reads a folder, in the order of its names.
    pub fn load_all(folder: &Path) -> io::Result<Vec<Recorded>> {
        let mut paths = Vec::new();
        for entry in folder.read_dir()? {
            paths.push(entry?.path());
        }
        paths.retain(|path| {
            path.extension()
                .is_some_and(|extension| extension == "json")
        });
        paths.sort();
        if paths.is_empty() {
            return Err(io::Error::other("it holds no recorded exchange"));
        }
        let named = |path: &Path, cause| io::Error::other(format!("{}: {cause}", path.display()));
        paths
            .iter()
            .map(|path| Recorded::load(path).map_err(|cause| named(path, cause)))
            .collect()
    }

    fn load(path: &Path) -> io::Result<Recorded> {
        let mut recorded: Recorded = serde_json::from_slice(&std::fs::read(path)?)?;
        recorded.body = std::fs::read(path.with_extension("body"))?.into();
        Ok(recorded)
    }

    fn is_for(&self, method: &Method, path: &str) -> bool {
        self.method == method.as_str() && Url::parse(&self.url).is_ok_and(|url| url.path() == path)
    }

    fn response(&self) -> Response {
        let broken = || {
            stream::iter([Err::<Bytes, _>(io::Error::other(
                "it broke off when it was recorded",
            ))])
        };
        let Some(status) = self
            .status
            .and_then(|status| StatusCode::from_u16(status).ok())
        else {
            return Body::from_stream(broken()).into_response();
        };
        let mut headers = HeaderMap::new();
        for (name, value) in &self.headers {
            if let (Ok(name), Ok(value)) =
                (HeaderName::try_from(name), HeaderValue::try_from(value))
                && !STALE_HEADERS.contains(&name.as_str())
            {
                headers.append(name, value);
            }
        }
        if self.is_whole {
            return (status, headers, Body::from(self.body.clone())).into_response();
        }
        // The head leaves only once the body has kept it waiting.
        let late = stream::once(tokio::task::yield_now()).flat_map(move |()| broken());
        (status, headers, Body::from_stream(late)).into_response()
    }
}

/// The nth request with a method and a path gets the nth such answer. The last one repeats.
pub(crate) fn routes(mut recording: Vec<Recorded>, origin: &str) -> Router {
    point_links_here(&mut recording, origin);
    let recording = Arc::new(recording);
    let asked: Arc<Mutex<HashMap<(Method, String), usize>>> = Arc::default();
    Router::new().fallback(async move |method: Method, uri: Uri, _body: Bytes| {
        let fitting: Vec<_> = recording
            .iter()
            .filter(|recorded| recorded.is_for(&method, uri.path()))
            .collect();
        let Some(last) = fitting.last() else {
            return (
                StatusCode::BAD_REQUEST,
                "nothing was recorded for this path",
            )
                .into_response();
        };
        let mut asked = asked.lock();
        let earlier = asked.entry((method, uri.path().into())).or_default();
        *earlier += 1;
        fitting.get(*earlier - 1).unwrap_or(last).response()
    })
}

/// An answer may link to a page that was then fetched from elsewhere. A replay must not go there.
fn point_links_here(recording: &mut [Recorded], origin: &str) {
    for later in 1..recording.len() {
        let Ok(link) = Url::parse(&recording[later].url) else {
            continue;
        };
        let there = format!("{}{}", link.origin().ascii_serialization(), link.path());
        let here = format!("{origin}{}", link.path());
        for earlier in &mut recording[..later] {
            if let Ok(text) = str::from_utf8(&earlier.body)
                && text.starts_with('{')
                && link.path() != "/"
            {
                earlier.body = text
                    .replace(&there, &here)
                    .replace(&there.replace('/', "\\/"), &here)
                    .into();
            }
        }
    }
}
