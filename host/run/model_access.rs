//! The supervisor's side of the model gateway: it stores what is used, keeps the budget, and names a refusal.

use super::context::RunContext;
use crate::agent::{self, Setup};
use crate::base::error::Result;
use crate::base::secrets::Secrets;
use crate::gateway::{Address, Gateway, Notice, Refusal, Terms};
use crate::model::{Change, Ending, EventType, HostPattern, Network, Usage};

const MAX_WARNINGS: usize = 5;

pub struct ModelAccess<'a> {
    run: &'a RunContext<'a>,
    /// What the agent, and no other command, may reach for its model.
    pub hosts: Vec<HostPattern>,
    /// Until the agent starts, so that set-up cannot use it.
    unopened: Option<(Address, Terms)>,
    gateway: Option<Gateway>,
    secrets: Secrets,
    stored: Option<Usage>,
    /// Unless the model has answered since.
    last_refusal: Option<Refusal>,
    pub warnings: Vec<String>,
}

impl<'a> ModelAccess<'a> {
    /// Takes the routes out of `setup`. An agent without any gets no gateway.
    pub fn new(
        run: &'a RunContext<'a>,
        address: Option<Address>,
        setup: &mut Setup,
        secrets: Secrets,
    ) -> Self {
        let address = address.filter(|_| !setup.routes.is_empty());
        let mut prices = std::mem::take(&mut setup.prices);
        prices.extend(run.spec.settings.prices.clone());
        let allows_the_web = run.launch.options.unconfined || run.launch.network == Network::Open;
        let terms = Terms { routes: std::mem::take(&mut setup.routes), prices, allows_the_web };
        Self {
            run,
            hosts: setup
                .direct_hosts
                .iter()
                .cloned()
                .chain(address.as_ref().map(Address::host))
                .collect(),
            unopened: address.map(|address| (address, terms)),
            gateway: None,
            secrets,
            stored: None,
            last_refusal: None,
            warnings: Vec::new(),
        }
    }

    pub fn open(&mut self) -> Result<()> {
        if self.unopened.is_none() && self.run.spec.recipe.cli.is_some() {
            // What it will use is not known, unless it says so at its end.
            self.run.record(EventType::RunUsage, vec![Change::Usage(Usage::default(), None)])?;
        }
        self.gateway = self
            .unopened
            .take()
            .map(|(address, terms)| Gateway::open(address, terms))
            .transpose()?;
        Ok(())
    }

    /// Serves the gateway until the run must end. It can be dropped and called again.
    pub async fn ending(&mut self) -> Result<Ending> {
        while let Some(notice) = async { self.gateway.as_mut()?.notices.recv().await }.await {
            if let Some(ending) = self.heed(notice)? {
                return Ok(ending);
            }
        }
        std::future::pending().await
    }

    /// Catches up, before the agent's processes are ended. A renewal's program would be among them.
    pub async fn wind_down(&mut self) -> Result<()> {
        agent::await_renewals().await;
        while let Some(notice) =
            self.gateway.as_mut().and_then(|gateway| gateway.notices.try_recv().ok())
        {
            if !matches!(notice, Notice::Call { .. }) {
                self.heed(notice)?;
            }
        }
        Ok(())
    }

    /// Ends the calls that are under way, and stores all that was used.
    pub async fn close(&mut self) -> Result<()> {
        if let Some(gateway) = &mut self.gateway {
            gateway.close().await;
        }
        self.store_usage()
    }

    /// A better ending for an agent that exited or ran out of time, if that was for want of its model.
    pub fn explain(&mut self, ending: Ending) -> Ending {
        match (self.last_refusal.take(), ending) {
            (Some(refusal), Ending::NoReport(_)) => refusal.into(),
            (Some(refusal), timed_out) => {
                self.warnings.push(Ending::from(refusal).summary());
                timed_out
            }
            (None, ending) => ending,
        }
    }

    fn heed(&mut self, notice: Notice) -> Result<Option<Ending>> {
        self.store_usage()?;
        match notice {
            Notice::Call { model, has_price: false, .. }
                if self.run.launch.options.budget.usd.is_some() =>
            {
                return Ok(Some(Ending::OverBudget(format!(
                    "the price of {model} is not known, so --budget cannot be kept; use --max-tokens, or give its \
                     `input` and `output` prices under [prices.{model:?}] in config.toml"
                ))));
            }
            Notice::Call { go_on, .. } => match exhausted_budget(self.run)? {
                // The agent may have given up on the call.
                None => _ = go_on.send(()),
                ending => return Ok(ending),
            },
            Notice::Answered => self.last_refusal = None,
            Notice::Refused { mut refusal, ends_the_run } => {
                refusal.hide(&self.secrets);
                self.last_refusal = Some(refusal.clone());
                return Ok(ends_the_run.then(|| refusal.into()));
            }
            Notice::TurnedAway(call) => {
                let warning = format!("the model gateway refused {}", self.secrets.hide(&call));
                if self.warnings.len() < MAX_WARNINGS && !self.warnings.contains(&warning) {
                    self.warnings.push(warning);
                }
            }
        }
        Ok(None)
    }

    fn store_usage(&mut self) -> Result<()> {
        let used = self.gateway.as_ref().and_then(Gateway::used);
        if let Some(usage) = used.filter(|_| used != self.stored) {
            self.run.record(
                EventType::RunUsage,
                vec![Change::Usage(usage, self.run.launch.budget_id.clone())],
            )?;
            self.stored = used;
        }
        Ok(())
    }
}

/// The run's ending, if its task or its batch may use no more.
pub fn exhausted_budget(run: &RunContext) -> Result<Option<Ending>> {
    let Some(id) = &run.launch.budget_id else { return Ok(None) };
    Ok(run
        .launch
        .options
        .budget
        .exhausted_by(run.store.usage_of_budget(id)?)
        .map(Ending::OverBudget))
}
