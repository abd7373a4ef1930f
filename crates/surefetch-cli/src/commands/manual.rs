//! Shell completions and manual pages, made from the arguments' own definitions.

use std::path::PathBuf;

use crate::console;
use crate::exit::{Exit, Failure};

pub fn completions(
    mut command: clap::Command,
    shell: clap_complete::Shell,
) -> Result<Exit, Failure> {
    clap_complete::generate(shell, &mut command, "surefetch", &mut console::Stdout);
    Ok(Exit::Ok)
}

pub fn man(command: clap::Command, folder: Option<PathBuf>) -> Result<Exit, Failure> {
    if let Some(folder) = folder {
        std::fs::create_dir_all(&folder)?;
        clap_mangen::generate_to(command, folder)?;
    } else {
        clap_mangen::Man::new(command).render(&mut console::Stdout)?;
    }
    Ok(Exit::Ok)
}
