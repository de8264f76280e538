//! Writes each target's seeds into a folder of its name, under the folder that is given.

use std::{fs, io, path::PathBuf};

fn main() -> io::Result<()> {
    let corpus =
        PathBuf::from(std::env::args_os().nth(1).ok_or(io::Error::other("name a folder"))?);
    for target in netsync_fuzz::TARGETS {
        fs::create_dir_all(corpus.join(target))?;
        for (number, seed) in netsync_fuzz::seeds(target).into_iter().enumerate() {
            fs::write(corpus.join(target).join(format!("seed-{number}")), seed)?;
        }
    }
    Ok(())
}
