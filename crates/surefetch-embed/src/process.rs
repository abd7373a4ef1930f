//! The process that made a value, so that a forked child can tell what is not its own.

#[derive(Clone, Copy)]
pub(crate) struct Process(u32);

impl Process {
    pub fn current() -> Process {
        Process(std::process::id())
    }

    pub fn is_current(self) -> bool {
        self.0 == std::process::id()
    }
}
