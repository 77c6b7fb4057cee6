"""Draws one task, runs it, and asserts what must hold when it has ended."""

from contextlib import nullcontext

from .agent import draw_work, starting_files
from .check import draw_check
from .delivery import assert_delivered, is_in_the_way
from .faults import FullDisk, draw_fault, has_injected
from .history import UNSHIFT, check_out
from .meanwhile import draw_meanwhile
from .script_agent import ScriptAgent
from .snapshot import differing, read_git_state, read_tree
from .work import Doubt

AUTHORITIES = ["edit", "branch", "commit"]
HELD, FAILED = 83, 80
MUST_NOT_COMPLETE = {
    Doubt.UNFINISHED_MERGE,
    Doubt.FAILING_CHECK,
    Doubt.RISKY_PATH,
    Doubt.USER_IS_MERGING,
}
MAY_FAIL = {Doubt.UNFINISHED_MERGE, Doubt.FAILING_CHECK}
# `task apply` takes the user's word for these, so it may rightly do more than the model says.
UNSAFE_TO_APPLY = {Doubt.UNFINISHED_MERGE, Doubt.REWOUND, Doubt.OUT_OF_REACH}
# These do not keep `task apply` from delivering.
SETTLED_BY_APPLY = {Doubt.RISKY_PATH, Doubt.FAILING_CHECK}


class Task:
    def __init__(self, account, random, number, features, has_own_disk):
        self.account = account
        self.fault_in = random.choice(["run", "run", "apply"] + [None] * (0 if has_own_disk else 5))
        # Most faults go to `edit`, where delivery has the most steps.
        [self.authority] = random.choices(AUTHORITIES, [4 if self.fault_in else 2, 1, 1])
        self.fault = draw_fault(random, has_own_disk)
        start = starting_files(account, self.authority)
        self.work = draw_work(random, number, features, start, self.fault_in == "apply")
        self.check = draw_check(random, self.work)
        self.meanwhile = draw_meanwhile(random, self.work)
        self.user_acts = random.choice(["before", "after"])
        self.user_applies = self.fault_in == "apply" or random.random() < 0.6
        self.agent = ScriptAgent(account, f"agent{number}", "\n".join(self.work.script))
        self.doubts = self.work.doubts
        if self.check and not self.starts_with_readme():
            self.doubts.add(Doubt.FAILING_CHECK)
        # The snapshot lacks a change that the user keeps from git, so removing its file conflicts.
        has_unseen_change = self.authority == "edit" and "assumed unchanged" in features
        if has_unseen_change and "top.txt" in self.work.removed():
            self.doubts.add(Doubt.IN_THE_WAY)
        self.start_commit = account.git("rev-parse", "HEAD")
        self.start_tree = self.tree = read_tree(account.project)
        self.git_state = read_git_state(account)

    def starts_with_readme(self):
        """Every check needs it, and the user may have deleted it during an earlier task."""
        if self.authority == "edit":
            return (self.account.project / "README").exists()
        return bool(self.account.git("ls-tree", "HEAD", "README"))

    def play(self):
        self.run()
        is_delivered = self.assert_whole_or_nothing()
        self.assert_outcome()
        may_apply = self.state["state"] != "completed" and self.doubts.isdisjoint(UNSAFE_TO_APPLY)
        if may_apply and self.user_applies:
            is_delivered = self.apply()
        self.is_in_working_tree = is_delivered and self.authority == "edit"
        if not self.state.get("unsaved"):
            self.assert_diff_shows_work()

    def run(self):
        self.agent.submit("--authority", self.authority, "--check", self.check or "")
        self.id = self.agent.task_id
        self.while_paused("before")
        self.agent.resume("before")
        self.while_paused("after")
        supervisor = self.account.task(self.id)["runs"][-1]["supervisor_pid"]
        with self.fault_during("run", supervisor):
            self.agent.resume("after")
            self.exit_code = self.wait()
        if self.fault_in == "run":
            self.exit_code = self.wait()

    def wait(self):
        return self.account.errand("task", "wait", self.id, check=False).returncode

    def fault_during(self, step, pid=None):
        if self.fault_in != step:
            return nullcontext([])
        self.account.note(f"with the fault {self.fault}")
        return self.fault.around(self.account, pid)

    def while_paused(self, pause):
        self.agent.wait_for(pause)
        changed = differing(self.tree, read_tree(self.account.project))
        assert not changed, f"the user's files changed while the agent ran: {changed}"
        self.assert_git_untouched()
        if pause != self.user_acts:
            return
        self.account.note(f"the user, {pause} the agent's script", self.meanwhile)
        self.account.run("sh", "-c", self.meanwhile, check=False)
        self.tree = read_tree(self.account.project)
        self.git_state = read_git_state(self.account)
        self.doubts |= self.users_obstacles()

    def users_obstacles(self):
        if self.authority != "edit":
            # Switching to the branch would overwrite an ignored file without a word.
            new = [path for path in self.work.written() if path not in self.work.start]
            is_blocked = any(path.endswith(".db") and path in self.tree for path in new)
        elif ".git/MERGE_HEAD" in self.git_state:
            return {Doubt.USER_IS_MERGING}
        else:
            is_blocked = is_in_the_way(self.work, self.start_tree, self.tree)
        return {Doubt.IN_THE_WAY} if is_blocked else set()

    def apply(self):
        if self.fault_in == "apply":
            with self.fault_during("apply") as wrapper:
                self.account.errand("task", "apply", self.id, wrapper=wrapper, check=False)
            self.assert_whole_or_nothing()
        self.account.errand("task", "apply", self.id, check=False)
        is_delivered = self.assert_whole_or_nothing()
        may_refuse = self.doubts - SETTLED_BY_APPLY or self.would_delete_unstored_lines()
        assert is_delivered or may_refuse, "`task apply` delivered nothing"
        return is_delivered

    def would_delete_unstored_lines(self):
        """Once a task has ended, nothing shows that its agent saw the lines that a filter drops."""
        has_ended = self.state["state"] != "input-required"
        deletes_notebook = any(path.endswith(".nb") for path in self.work.removed())
        return self.authority == "edit" and has_ended and deletes_notebook

    def assert_git_untouched(self):
        changed = differing(self.git_state, read_git_state(self.account))
        assert not changed, f"the user's git state changed: {changed}"

    def assert_whole_or_nothing(self):
        """Runs the next errand command, and says whether the work has been delivered."""
        self.state = self.account.task(self.id)
        self.assert_git_untouched()
        tree = read_tree(self.account.project)
        if self.authority == "edit":
            is_delivered = tree != self.tree or self.state.get("applied", False)
            if is_delivered:
                assert_delivered(self.work, self.start_tree, self.tree, tree)
        else:
            changed = differing(self.tree, tree)
            assert not changed, f"the user's files changed under {self.authority}: {changed}"
            is_delivered = "branch" in self.state
            if is_delivered and Doubt.REWOUND not in self.doubts:
                _, start = check_out(self.account, self.start_commit)
                _, branch = check_out(self.account, self.delivered_commit())
                assert_delivered(self.work, start, start, branch)
        if self.state["state"] == "completed" and Doubt.ONLY_ASIDE not in self.doubts:
            assert is_delivered, "the task completed and delivered nothing"
        return is_delivered

    def delivered_commit(self):
        if self.authority == "edit":
            return self.state["result_commit"]
        return self.account.git("rev-parse", f"refs/heads/{self.state['branch']}")

    def assert_outcome(self):
        allowed = set() if self.doubts & MUST_NOT_COMPLETE else {0}
        if self.doubts or self.fault_in == "run":
            allowed.add(HELD)
        if self.doubts & MAY_FAIL or self.fault_in == "run":
            allowed.add(FAILED)
        assert self.exit_code in allowed, (
            f"exit {self.exit_code} is not in {allowed}: {self.doubts}"
        )
        if self.exit_code == 0 and self.check and self.work.tree_markers():
            commit = self.delivered_commit()
            folder, _ = check_out(self.account, commit)
            done = self.account.run("sh", "-c", self.check, folder=folder, check=False)
            assert done.returncode == 0, "the delivered commit fails its check"
            assert commit == self.state.get("checked_commit"), "another commit was checked"

    def assert_diff_shows_work(self):
        diff = self.account.ask("task", "diff", self.id)
        shown = diff + diff.translate(UNSHIFT)
        missing = [marker for marker in self.work.markers() if marker.encode() not in shown]
        assert not missing, f"`task diff` does not show {missing}"
        if self.work.aside and self.doubts.isdisjoint(UNSAFE_TO_APPLY):
            assert self.state.get("kept_refs"), "the task lists no kept refs"

    def markers_for_refs(self):
        """The work that only a ref can hold, since it is not in the working tree."""
        return self.work.aside if self.is_in_working_tree else self.work.markers()

    def outcome(self):
        if has_injected(self.account):
            kind = "injected"
        elif self.fault_in:
            kind = "full disk" if isinstance(self.fault, FullDisk) else "injection not reached"
        else:
            kind = "doubtful" if self.doubts else "plain"
        return f"{kind}, exit {self.exit_code}"
