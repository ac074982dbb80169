//! An input file's text, and which form it has.

use std::io::Read;
use std::path::Path;
use std::rc::Rc;

use anyhow::{anyhow, ensure};

use super::slurm;
use super::table::Table;

const MAX_MIB: usize = 256;

pub(super) struct File {
    pub name: Rc<str>,
    /// The name's extension, in lower case.
    pub extension: String,
    pub text: String,
}

impl File {
    pub fn read(path: &Path, progress: impl Fn(&str)) -> anyhow::Result<Self> {
        let name: Rc<str> = match path.to_string_lossy() {
            name if name == "-" => "standard input".into(),
            name => name.into(),
        };
        progress(&name);
        let bytes = bytes(path).map_err(|why| anyhow!("{name}: cannot be read: {why}"))?;
        ensure!(
            bytes.len() <= MAX_MIB << 20,
            "{name}: is larger than {MAX_MIB} MiB: split it"
        );
        let (text, _, malformed) = encoding_rs::UTF_8.decode(&bytes);
        let extension = path.extension().unwrap_or_default();
        let mut file = Self {
            name,
            extension: extension.to_string_lossy().to_ascii_lowercase(),
            text: text.into_owned(),
        };
        if malformed {
            // Slurm prints whatever bytes a user named a job with.
            let before = file.text.split('\u{fffd}').next().unwrap_or_default();
            ensure!(
                file.is_slurms(),
                "{}:{}: is not UTF-8 text: save it as UTF-8",
                file.name,
                before.split('\n').count()
            );
            // A stand-in of one byte keeps a fixed-width table in line.
            file.text = file.text.replace('\u{fffd}', "?");
        }
        Ok(file)
    }

    /// Whether it is the output of `sacct` or `sinfo`.
    pub fn is_slurms(&self) -> bool {
        !matches!(&*self.extension, "yaml" | "yml") && slurm::is_output(&self.text)
    }

    pub fn table(&self) -> Option<Table<'_>> {
        match &*self.extension {
            "yaml" | "yml" | "json" => None,
            _ => Table::find(&self.name, &self.text),
        }
    }
}

/// At most one byte more than a file may have.
fn bytes(path: &Path) -> std::io::Result<Vec<u8>> {
    let source: Box<dyn Read> = match path == Path::new("-") {
        true => Box::new(std::io::stdin()),
        false => Box::new(std::fs::File::open(path)?),
    };
    let mut bytes = Vec::new();
    let most = (MAX_MIB as u64) << 20;
    source.take(most + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}
