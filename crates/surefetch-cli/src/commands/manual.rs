//! Shell completions and manual pages, made from the arguments' own definitions.

use std::path::PathBuf;

use clap::CommandFactory;

use crate::exit::{Exit, Failure};
use crate::{Cli, console};

pub fn completions(shell: clap_complete::Shell) -> Result<Exit, Failure> {
    clap_complete::generate(
        shell,
        &mut Cli::command(),
        "surefetch",
        &mut console::Stdout,
    );
    Ok(Exit::Ok)
}

pub fn man(folder: Option<PathBuf>) -> Result<Exit, Failure> {
    match folder {
        Some(folder) => std::fs::create_dir_all(&folder)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), folder))?,
        None => clap_mangen::Man::new(Cli::command()).render(&mut console::Stdout)?,
    }
    Ok(Exit::Ok)
}
