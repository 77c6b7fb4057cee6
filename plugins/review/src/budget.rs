//! Shares the brief's space among the changed files.

use crate::change::{File, Shown};

/// A smaller piece of a diff says too little to be worth its space.
const SMALLEST_SHARE: u64 = 1024;
/// A deleted or generated file needs only enough to show what kind of change it is.
const LARGEST_MINOR_SHARE: u64 = 8 * 1024;

/// The bytes of diff that each file may use.
///
/// Written code is served first. Small diffs go in whole and large ones split the rest evenly,
/// so that one huge file cannot push the others out.
pub fn share_out(files: &[File], mut budget: u64) -> Vec<u64> {
    let mut shares = vec![0; files.len()];
    let (minor, major): (Vec<_>, Vec<_>) = (0..files.len())
        .filter(|&index| !files[index].withheld && !files[index].binary)
        .partition(|&index| files[index].status == "deleted" || files[index].looks_generated());
    for (mut group, cap) in [(major, u64::MAX), (minor, LARGEST_MINOR_SHARE)] {
        group.sort_by_key(|&index| files[index].patch_size);
        for (served, &index) in group.iter().enumerate() {
            let even = budget / (group.len() - served) as u64;
            let share = files[index].patch_size.min(cap).min(even.max(SMALLEST_SHARE));
            if share <= budget {
                shares[index] = share;
                budget -= share;
            }
        }
    }
    shares
}

/// The whole lines in `start`, which is the start of a diff of `patch_size` bytes.
pub fn fit(start: &[u8], patch_size: u64) -> (String, Shown) {
    // One byte for each that is not UTF-8, so that the text keeps to its share.
    let pieces = start
        .utf8_chunks()
        .map(|chunk| chunk.valid().to_owned() + &"?".repeat(chunk.invalid().len()));
    let mut text: String = pieces.collect();
    if start.len() as u64 == patch_size {
        return (text, Shown::All);
    }
    text.truncate(text.rfind('\n').map_or(0, |end| end + 1));
    let shown = Shown::Lines(text.lines().count());
    (text, shown)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(path: &str, patch_size: u64) -> File {
        File { path: path.into(), patch_size, ..File::default() }
    }

    #[test]
    fn a_huge_file_leaves_room_for_small_ones() {
        let files = [file("huge.rs", 1_000_000), file("a.rs", 300), file("b.rs", 700)];
        assert_eq!(share_out(&files, 10_000), [9_000, 300, 700]);
    }

    #[test]
    fn written_code_comes_before_generated_files() {
        let files = [file("Cargo.lock", 5_000), file("main.rs", 9_500)];
        assert_eq!(share_out(&files, 10_000), [0, 9_500]);
    }

    #[test]
    fn many_files_never_exceed_the_budget() {
        let files: Vec<_> = (0..500).map(|n| file("f.rs", 200 + n * 7)).collect();
        let used: u64 = share_out(&files, 50_000).iter().sum();
        assert!((49_000..=50_000).contains(&used), "{used}");
    }

    #[test]
    fn a_cut_ends_at_a_line() {
        assert_eq!(fit(b"one\ntw\xf6\nthr", 14), ("one\ntw?\n".into(), Shown::Lines(2)));
    }
}
