//! The middle of a run: a sandbox on the stage, the broker beside it, and an engine in charge.

use std::ffi::OsString;
use std::sync::Arc;

use futures_util::future::{OptionFuture, join};
use tokio::task::spawn_blocking;

use super::given::{fellows, today, trigger_event, variables};
use super::granted::WhileGranted;
use super::plan::Plan;
use crate::broker::{Authority, Broker, clients};
use crate::effects::Ledger;
use crate::engine::claude_code::ClaudeCode;
use crate::engine::{self, Task};
use crate::error::{Context, Error, Result};
use crate::guest::layout;
use crate::model::Model;
use crate::notify::Notifier;
use crate::sandbox::{Sandbox, Setup};
use crate::skill::Engine;
use crate::stage::{Layout, Plot, Stage};
use crate::tools::Toolbox;

/// What is in charge of the sandbox.
pub enum Driver {
    Agent(Box<Model>),
    ClaudeCode(Box<ClaudeCode>),
    Script,
    Command(Vec<OsString>),
}

impl Driver {
    pub fn choose(plan: &Plan, command: Option<Vec<OsString>>) -> Result<Self> {
        match (command, plan.scope.permit.engine) {
            (Some(command), _) => Ok(Self::Command(command)),
            (None, Engine::Script) => Ok(Self::Script),
            (None, Engine::Agent) => Ok(Self::Agent(Box::new(Model::choose(&plan.scope, &plan.config)?))),
            (None, Engine::ClaudeCode) => {
                Ok(Self::ClaudeCode(Box::new(ClaudeCode::choose(&plan.scope, &plan.config)?)))
            }
        }
    }
}

/// What a driver leaves, even when it is cut short.
#[derive(Default)]
pub struct Product {
    pub output: Vec<u8>,
    /// The status of the program that `exec` ran.
    pub exit_code: Option<u8>,
}

pub struct Workspace {
    pub stage: Arc<Stage>,
    ledger: Arc<Ledger>,
    broker: Broker,
    sandbox: Sandbox,
    has_event: bool,
}

impl Workspace {
    pub async fn open(plan: &Plan) -> Result<Self> {
        let scope = &plan.scope;
        let handed = plan.handover.as_ref().map(|handover| handover.outputs.clone()).unwrap_or_default();
        let fellows = fellows(plan, &handed).await?;
        let staged = scope.clone();
        let plot = spawn_blocking(move || Plot::create(&staged));
        let (authority, event) = (Authority::new()?, trigger_event(plan)?);
        let plot = plot.await.context("staging stopped")??;
        let usual = plot.usual_layout(scope, plan.skill.folder(), !fellows.is_empty());
        let (staged, skill_dir) = (scope.clone(), plan.skill.folder().to_owned());
        let fill = move || {
            let _still = crate::deliver::hold_still(&staged)?;
            Stage::create(plot, &staged, &skill_dir, &fellows)
        };

        let has_event = event.is_some();
        let files: Vec<_> = (event.map(|event| (layout::EVENT_FILE.to_owned(), event)).into_iter())
            .chain(clients::files(scope))
            .chain(handed.into_iter().map(|(skill, output)| (format!("{}/{skill}.md", layout::INPUTS), output)))
            .collect();
        let start = |Layout { mounts, skill_dir }: &Layout| {
            let variables =
                variables(plan, skill_dir, has_event).into_iter().chain(clients::variables(scope)).collect();
            let setup = Setup { mounts: mounts.clone(), variables, authority: authority.pem(), files: files.clone() };
            Sandbox::start(scope, setup)
        };
        // A sandbox starts while the stage fills. It runs nothing yet, and gives way if the stage needs other mounts.
        // bwrap goes first: it takes longer than git, and would otherwise wait behind it for a core.
        let early = OptionFuture::from(usual.as_ref().map(start));
        let (early, stage) = join(early, async { spawn_blocking(fill).await }).await;
        let stage = Arc::new(stage.context("staging stopped")??);
        let (sandbox, listener) = match early.filter(|_| usual.as_ref() == Some(&stage.layout)) {
            Some(started) => started?,
            None => start(&stage.layout).await?,
        };

        let ledger = Arc::new(Ledger::new(scope.clone(), stage.clone(), &plan.var));
        let broker = Broker::new(scope.clone(), ledger.clone(), authority);
        broker.attach(&stage)?;
        broker.serve(listener, Arc::new(WhileGranted(scope.clone(), Notifier::new(scope.clone()))))?;
        Ok(Self { stage, ledger, broker, sandbox, has_event })
    }

    pub async fn drive(&self, plan: &Plan, driver: &Driver, product: &mut Product) -> Result<()> {
        let Self { sandbox, broker, .. } = self;
        let task = Task {
            scope: &plan.scope,
            skill: &plan.skill,
            skill_dir: &self.stage.layout.skill_dir,
            instructions: &plan.instructions,
            var: &plan.var,
            today: today(plan),
            has_event: self.has_event,
            handed: plan.handover.iter().flat_map(|it| it.outputs.keys()).map(String::as_str).collect(),
            not_handed: plan.handover.as_ref().map_or(&[], |it| &it.missing),
        };
        let tools = || Toolbox::new(task.scope, sandbox, broker, task.skill);
        let work = async {
            match driver {
                Driver::Agent(model) => {
                    let tools = tools().connect(&self.ledger, model).await?;
                    engine::agent::run(&task, model, &tools, &mut product.output).await
                }
                Driver::ClaudeCode(claude) => {
                    let tools = tools().connect(&self.ledger, &claude.model).await?;
                    engine::claude_code::run(&task, claude, &tools, &mut product.output).await
                }
                Driver::Script => engine::script::run(&task, sandbox, &mut product.output).await,
                Driver::Command(command) => match *product.exit_code.insert(sandbox.exec(task.scope, command).await?) {
                    0 => Ok(()),
                    code => Err(Error::failed("exec.failed", format!("the command ended with status {code}"))),
                },
            }
        };
        tokio::select! {
            biased;
            error = sandbox.broken() => Err(error),
            result = work => result,
        }
    }

    /// Stops all that could still change the stage or the world, and gives the verdict on the effects.
    pub async fn close(&self) -> Result<()> {
        self.sandbox.stop().await;
        self.broker.stop().await;
        self.ledger.verdict()
    }
}
