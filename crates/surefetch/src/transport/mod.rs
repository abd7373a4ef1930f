//! The network layer. It turns one attempt into "not sent", "perhaps sent" or "answered".

mod decode;
mod guard;
mod http;
mod message;

pub use futures_util::future::BoxFuture;
pub use guard::Reach;
pub(crate) use http::{Http, HttpOptions, Peer};
pub use message::{Answer, Delivery, Outgoing, Transport};
pub use url::Url;
