//! The network layer. It turns one attempt into "not sent", "perhaps sent" or "answered".

mod cookies;
mod decode;
mod guard;
mod http;
mod message;
mod recorder;

pub use futures_util::future::BoxFuture;
pub use guard::Reach;
pub(crate) use http::{Http, HttpOptions, Peer};
pub use message::{Answer, Delivery, Outgoing, Transport};
pub(crate) use recorder::Recording;
pub use recorder::{Exchange, Recorder};
pub use url::Url;
