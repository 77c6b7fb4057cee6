//! The `files` exporter: one file for each part.

use errand_report::{Names, file};
use errand_sdk::{Export, Result};

errand_sdk::exporter!(export);

fn export(Export { task, output, .. }: &Export) -> Result<()> {
    let mut names = Names::default();
    for entry in task.parts() {
        let (index, part) = entry?;
        let path = names.claim(&file::wanted_name(&part));
        file::save(output, &path, &part, &task.open(index)?)?;
    }
    Ok(())
}
