//! A terminal's output on disk: numbered pieces, of which the first and the last few are kept.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use crate::disk::private;

/// The start, and this many pieces of the end.
const END_PIECES: u64 = 3;

fn piece(folder: &Path, number: u64) -> PathBuf {
    folder.join(format!("terminal.{number}.log"))
}

fn numbers(folder: &Path) -> Vec<u64> {
    let names =
        std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name());
    let mut numbers: Vec<_> = names
        .filter_map(|name| {
            name.to_str()?.strip_prefix("terminal.")?.strip_suffix(".log")?.parse().ok()
        })
        .collect();
    numbers.sort_unstable();
    numbers
}

pub struct LogWriter {
    folder: PathBuf,
    file: File,
    number: u64,
    written: u64,
    piece_bytes: u64,
}

impl LogWriter {
    /// Goes on from whatever an earlier command of the run wrote.
    pub fn open(folder: &Path, cap_bytes: u64) -> io::Result<Self> {
        let number = numbers(folder).pop().unwrap_or(0);
        let mut file = private::open(&piece(folder, number)).map_err(io::Error::other)?;
        let written = file.seek(SeekFrom::End(0))?;
        Ok(Self {
            folder: folder.into(),
            file,
            number,
            written,
            piece_bytes: (cap_bytes / (END_PIECES + 1)).max(4096),
        })
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        if self.written + bytes.len() as u64 > self.piece_bytes {
            self.number += 1;
            self.written = 0;
            self.file =
                private::open(&piece(&self.folder, self.number)).map_err(io::Error::other)?;
            if self.number > END_PIECES {
                std::fs::remove_file(piece(&self.folder, self.number - END_PIECES))?;
            }
        }
        self.written += bytes.len() as u64;
        self.file.write_all(bytes)
    }
}

/// Reads a log that may still be growing. It costs the writer nothing, however slow it is.
pub struct LogReader {
    folder: PathBuf,
    current: Option<(u64, File)>,
}

impl LogReader {
    pub fn from_start(folder: &Path) -> Self {
        Self { folder: folder.into(), current: None }
    }

    /// Starts `bytes` before the end, and says whether that skips anything.
    pub fn near_end(folder: &Path, mut bytes: u64) -> (Self, bool) {
        let mut reader = Self::from_start(folder);
        for number in numbers(folder).into_iter().rev().take(END_PIECES as usize) {
            let Ok(mut file) = File::open(piece(folder, number)) else { break };
            let length = file.metadata().map_or(0, |metadata| metadata.len());
            let start = file.seek(SeekFrom::Start(length.saturating_sub(bytes))).unwrap_or(0);
            reader.current = Some((number, file));
            bytes = bytes.saturating_sub(length);
            if bytes == 0 {
                return (reader, start > 0 || number > 0);
            }
        }
        (reader, false)
    }
}

/// Gives nothing at the present end, and more once more is written.
impl Read for LogReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        const GAP: &[u8] =
            b"\n[errand: output is left out here, to keep the log within limits.log_mib]\n";
        loop {
            let number = self.current.as_ref().map(|(number, _)| *number);
            let mut read = || self.current.as_mut().map_or(Ok(0), |(_, file)| file.read(buffer));
            if let length @ 1.. = read()? {
                return Ok(length);
            }
            let Some(next) = numbers(&self.folder).into_iter().find(|&later| Some(later) > number)
            else {
                return Ok(0);
            };
            // The piece may have grown between that read and the next piece's birth.
            if let length @ 1.. = read()? {
                return Ok(length);
            }
            let Ok(file) = File::open(piece(&self.folder, next)) else { continue };
            self.current = Some((next, file));
            if next > number.map_or(0, |number| number + 1) {
                return (&GAP[..]).read(buffer);
            }
        }
    }
}
