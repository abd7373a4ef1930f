//! `surefetch._native`. It only carries values across; `surefetch-embed` does the work.

use pyo3::prelude::*;

#[pymodule(name = "_native")]
mod native {
    use std::ffi::OsString;
    use std::net::{Ipv4Addr, UdpSocket};
    use std::time::Duration;

    use pyo3::exceptions::PyValueError;
    use pyo3::prelude::*;
    use pyo3::types::PyBytes;
    use surefetch_embed::{self as embed, Body, Language, Message};

    /// Its id, whether it has failed, its head and its body.
    type Letter<'py> = (u32, bool, String, Bound<'py, PyBytes>);

    fn letter(py: Python<'_>, message: Message) -> Letter<'_> {
        (
            message.id,
            message.has_failed,
            message.head,
            PyBytes::new(py, &message.body),
        )
    }

    #[pyclass(frozen)]
    struct Inbox(embed::Inbox);

    #[pymethods]
    impl Inbox {
        /// An event loop is woken by a datagram to `port` on loopback, since no thread of ours may call Python.
        #[new]
        fn new(is_batch: bool, port: Option<u16>) -> PyResult<Inbox> {
            let Some(port) = port else {
                return Ok(Inbox(embed::Inbox::new(is_batch, None)));
            };
            let bell = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
            bell.connect((Ipv4Addr::LOCALHOST, port))?;
            bell.set_nonblocking(true)?;
            // It fails only if the loop has gone, or has yet to hear earlier ones.
            Ok(Inbox(embed::Inbox::new(
                is_batch,
                Some(Box::new(move || drop(bell.send(&[0])))),
            )))
        }

        fn take<'py>(&self, py: Python<'py>, seconds: f64) -> Option<Letter<'py>> {
            let mut message = self.0.take(Duration::ZERO);
            if message.is_none() && seconds > 0.0 {
                message = py.detach(|| self.0.take(Duration::from_secs_f64(seconds)));
            }
            message.map(|message| letter(py, message))
        }

        fn wants_more(&self) -> bool {
            self.0.wants_more()
        }

        fn cancel(&self, id: u32) {
            self.0.cancel(id);
        }

        fn close(&self) {
            self.0.close();
        }
    }

    #[pyclass(frozen)]
    struct Session(embed::Session);

    #[pymethods]
    impl Session {
        /// A failure's head comes as a `ValueError`.
        #[new]
        fn new(py: Python<'_>, options: &str) -> PyResult<Session> {
            let opened = py.detach(|| embed::Session::open(options, Language::Python));
            opened
                .map(Session)
                .map_err(|refusal| PyValueError::new_err(refusal.head))
        }

        fn order(&self, inbox: &Inbox, id: u32, order: &str, body: &[u8]) {
            self.0.order(&inbox.0, id, order, body.to_vec().into());
        }

        fn spend<'py>(&self, py: Python<'py>) -> Letter<'py> {
            letter(py, self.0.spend())
        }
    }

    #[pyclass(frozen)]
    struct Run(embed::Run);

    #[pymethods]
    impl Run {
        #[new]
        fn new(inbox: &Inbox, id: u32, options: String, rows: Option<String>) -> Run {
            Run(embed::Run::start(
                &inbox.0,
                id,
                options,
                rows,
                Language::Python,
            ))
        }

        fn progress(&self) -> String {
            self.0.progress()
        }

        fn stop(&self, waits: bool) {
            self.0.stop(waits);
        }
    }

    #[pyclass(frozen)]
    struct JobReader(embed::JobReader);

    #[pymethods]
    impl JobReader {
        #[new]
        fn new(job: String) -> JobReader {
            JobReader(embed::JobReader::new(job, Language::Python))
        }

        fn order(&self, inbox: &Inbox, id: u32, order: String) {
            self.0.order(&inbox.0, id, order);
        }
    }

    #[pyfunction]
    fn decode(body: &[u8], content_type: Option<String>) -> String {
        Body {
            bytes: body.to_vec().into(),
            content_type,
        }
        .text()
        .into()
    }

    #[pyfunction]
    fn main(py: Python<'_>, arguments: Vec<OsString>) {
        py.detach(|| surefetch_cli::main(arguments))
    }
}
