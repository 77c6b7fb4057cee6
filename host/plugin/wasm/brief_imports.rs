//! The host functions that a brief builder calls: `launch`, `workspace` and `repository` in the
//! WIT.

use serde_json::Value;
use wasmtime::component::Resource;

use super::bindings::{Answer, launch, repository, workspace};
use super::brief_state::BriefState;
use super::guest::Guest;
use crate::base::error::{Code, Result};
use crate::plugin::access::repository::Comparison;

use crate::store::Content;

impl launch::Host for Guest {}

type Handle = Resource<launch::Inputs>;

impl launch::HostInputs for Guest {
    fn task_id(&mut self, _: Handle) -> wasmtime::Result<String> {
        Ok(self.brief_state()?.task_id.clone())
    }

    fn payload(&mut self, _: Handle) -> wasmtime::Result<String> {
        Ok(self.brief_state()?.payload.clone())
    }

    fn user_text(&mut self, _: Handle) -> wasmtime::Result<Option<String>> {
        Ok(self.brief_state()?.text.clone())
    }

    fn authority(&mut self, _: Handle) -> wasmtime::Result<Vec<String>> {
        let authority = self.brief_state()?.plan.authority;
        Ok(authority.permissions().map(|permission| permission.to_string()).collect())
    }

    fn file(&mut self, _: Handle, field: String) -> Answer<Resource<Content>> {
        let file = self.brief_state()?.resolved.files.get(&field).cloned();
        let missing = || Code::NotFound.error("the user named no file in that field");
        self.give_handle(file.ok_or_else(missing))
    }

    fn resolved(&mut self, _: Handle, field: String) -> Answer<String> {
        let facts = self.brief_state()?.resolved.facts.get(&field).map(Value::to_string);
        Ok(facts.ok_or_else(|| Code::NotFound.error("the user named nothing in that field").into()))
    }

    fn template(&mut self, _: Handle) -> wasmtime::Result<Option<String>> {
        Ok(self.brief_state()?.template.clone())
    }

    fn drop(&mut self, _: Handle) -> wasmtime::Result<()> {
        Ok(())
    }
}

impl Guest {
    fn propose(&mut self, change: impl FnOnce(&mut BriefState) -> Result<()>) -> Answer<()> {
        Ok(self.brief_state().and_then(change).map_err(Into::into))
    }
}

type PlanHandle = Resource<launch::Plan>;

impl launch::HostPlan for Guest {
    fn set_title(&mut self, _: PlanHandle, title: String) -> Answer<()> {
        self.brief_state()?.plan.set_title(&title);
        Ok(Ok(()))
    }

    fn set_done_when(&mut self, _: PlanHandle, condition: String) -> Answer<()> {
        self.brief_state()?.plan.set_done_when(&condition);
        Ok(Ok(()))
    }

    fn add_step(&mut self, _: PlanHandle, id: String, label: String) -> Answer<()> {
        self.propose(|state| state.plan.add_step(&id, &label))
    }

    fn waive(&mut self, _: PlanHandle, permission: String) -> Answer<()> {
        self.propose(|state| state.plan.waive(&permission))
    }

    fn set_workdir(&mut self, _: PlanHandle, dir: String) -> Answer<()> {
        self.propose(|state| state.set_workdir(&dir))
    }

    fn set_var(&mut self, _: PlanHandle, name: String, value: String) -> Answer<()> {
        self.propose(|state| state.plan.set_var(&name, &value))
    }

    fn drop(&mut self, _: PlanHandle) -> wasmtime::Result<()> {
        Ok(())
    }
}

impl workspace::Host for Guest {
    fn open(&mut self, path: String) -> Answer<Resource<Content>> {
        let opened = self.brief_state().and_then(|state| state.project.open(&path));
        self.give_handle(opened)
    }

    async fn find(&mut self, glob: String, after: Option<String>) -> Answer<Vec<String>> {
        let found = async { self.brief_state()?.project.find(glob, after).await };
        Ok(found.await.map_err(Into::into))
    }
}

impl repository::Host for Guest {
    async fn compare(&mut self, base: String) -> Answer<Resource<Comparison>> {
        let pause = self.clock.pause();
        let compared = async { self.brief_state()?.repository().compare(&base).await }.await;
        self.clock.resume(pause);
        self.give_handle(compared)
    }

    async fn commits(&mut self, base: Option<String>, max: u32) -> Answer<String> {
        let pause = self.clock.pause();
        let commits = async { self.brief_state()?.repository().commits(base, max).await }.await;
        self.clock.resume(pause);
        Ok(commits.map_err(Into::into))
    }
}

impl repository::HostComparison for Guest {
    fn summary(&mut self, comparison: Resource<Comparison>) -> wasmtime::Result<String> {
        Ok(serde_json::to_string(self.table.get(&comparison)?)?)
    }

    fn patch(&mut self, comparison: Resource<Comparison>, index: u32) -> Answer<Resource<Content>> {
        let patch = self.table.get(&comparison)?.patch(index).and_then(|(path, content)| {
            self.brief_state()?.project.files_read.insert(path);
            Ok(content)
        });
        self.give_handle(patch)
    }

    fn drop(&mut self, comparison: Resource<Comparison>) -> wasmtime::Result<()> {
        self.release(comparison)
    }
}
