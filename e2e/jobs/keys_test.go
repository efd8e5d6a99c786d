//go:build unix

package jobs

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"qflow/internal/job"
)

func (s *site) ids(states ...job.State) (ids []string) {
	jobs, err := s.store.List(s.Context())
	s.must(err)
	for _, status := range jobs {
		if states == nil || slices.Contains(states, status.State) {
			ids = append(ids, status.ID)
		}
	}
	return ids
}

func TestConcurrencyHoldsOverAllDaemonsAndKeepsTheOrder(t *testing.T) {
	for keys, limit := range map[string]int{"": 1, `"Concurrency": 2`: 2} {
		t.Run(fmt.Sprint(limit), func(t *testing.T) {
			s := running(t, sumFlow{job: keys}.String())
			s.daemon()
			c, ids := s.crew(0), []string{"e", "d", "c", "b", "a"}
			for _, id := range ids {
				s.submit(id, 1)
			}
			for first := 0; first+limit <= len(ids); first++ {
				c.awaitStarted(first + limit)
				if got, want := s.ids(job.Running), ids[first:first+limit]; !slices.Equal(got, want) {
					t.Fatalf("%q are running, want %q", got, want)
				}
				s.job(0, "kill "+ids[first])
			}
		})
	}
}

func TestAFailedJobIsReducedAndNotRetriedByDefault(t *testing.T) {
	s := running(t, sumFlow{}.String())
	c := s.crew(2, 2)
	s.submit("j", 5)
	s.await("j", "it waits for all, with one failed", func(status job.Status) bool {
		return status.State == job.Running && status.Failed == 1 && status.Succeeded == 1
	})
	c.allow(all)
	s.wantSum("j", "failure", 13, "4/5")
	c.wantRuns("j", 5, once)
	s.wantOutputs("failed j")
}

func TestWaitForAllAndReduceOnFailureCanBeTurnedOff(t *testing.T) {
	s := running(t, sumFlow{ruleset: `"WaitForAll": false, "ReduceOnFailure": false,`}.String())
	c := s.crew(0, 1)
	s.submit("j", 5)
	c.awaitStarted(5)
	c.allow(1)
	if line := s.job(1, "result j --wait", "out of order", `"0/5"`); strings.Contains(line, `"sum":`) {
		t.Errorf("it was reduced: %s", line)
	}
	c.awaitCancelled(4)
}

func TestMaxRetryOfAJobRunsOnlyWhatFailed(t *testing.T) {
	s := running(t, sumFlow{job: `"MaxRetry": 2, "RetryInterval": "700ms"`}.String())
	c := s.crew(all, 2, 4)
	s.submit("j", 5)
	s.wantSum("j", "failure", 9, "3/5")
	c.wantRuns("j", 5, func(n int) int { return 3 - n%2*2 })
	if status := s.status("j"); status.Run != 3 || status.Took() < 1400*time.Millisecond {
		t.Errorf("run %d ended after %v", status.Run, status.Took())
	}
	s.wantOutputs("failed j")
}

func TestAJobIsRetriedAfter30SecondsByDefault(t *testing.T) {
	s := running(t, sumFlow{job: `"MaxRetry": 1`}.String())
	c := s.crew(all, 2)
	s.submit("j", 3)
	waiting := s.await("j", "it waits for its retry", func(status job.Status) bool { return status.Run == 2 })
	c.breaks()
	s.job(0, "show j", "queued", "Retry at", "out of order")
	s.submit("behind", 1)
	s.wantWhole("j", 3)
	if wait := s.status("j").Ended.Sub(waiting.Started); wait < 30*time.Second || waiting.RetryAt.Sub(waiting.Started) > 45*time.Second {
		t.Errorf("it ended after %v, from %+v", wait, waiting)
	}
	s.wantOutputs("done j", "done behind")
}

func TestTaskRetriesCountOnUnderOneID(t *testing.T) {
	s := running(t, sumFlow{job: `"MaxRetry": 1, "RetryInterval": 0`, ruleset: `"MaxRetry": 1,`}.String())
	c := s.crew(all, 1)
	s.submit("j", 1)
	s.wantSum("j", "failure", 0, "0/1")
	c.wantRuns("j", 1, func(int) int { return 4 })
	for i, task := range c.tasks() {
		if task.Attempt != i+1 || task.ID != c.tasks()[0].ID {
			t.Errorf("run %d is attempt %d of %s", i+1, task.Attempt, task.ID)
		}
	}
}

func TestTimeToLiveEndsAJobWithWhatSucceeded(t *testing.T) {
	s := running(t, sumFlow{ruleset: `"TimeToLive": 8,`}.String())
	c := s.crew(2)
	s.submit("j", 3)
	s.wantSum("j", "failure", 3, "2/3")
	s.job(0, "show j", "timeout after", "no reply from link work")
	c.awaitCancelled(1)
}

func TestMaxInFlightBoundsAJobsTasks(t *testing.T) {
	s := running(t, sumFlow{ruleset: `"MaxInFlight": 3,`}.String())
	c := s.crew(2)
	s.submit("j", 10)
	s.await("j", "three are out", func(status job.Status) bool { return status.Succeeded == 2 && status.InFlight == 3 })
	if c.awaitStarted(5); len(c.tasks()) != 5 {
		t.Errorf("%d tasks have started", len(c.tasks()))
	}
	c.allow(all)
	s.wantWhole("j", 10)
}

func TestJobsOfARulesetShareItsRate(t *testing.T) {
	s := running(t, sumFlow{job: `"Concurrency": 2`, ruleset: `"Rate": "10/s",`}.String())
	s.crew(all)
	s.submit("a", 15)
	s.submit("b", 15)
	s.wantWhole("a", 15)
	s.wantWhole("b", 15)
	if took := s.status("b").Ended.Sub(s.status("a").Started); took < 2500*time.Millisecond {
		t.Errorf("30 tasks at 10 a second took %v", took)
	}
}

func TestTheCoordinatorTakesPart(t *testing.T) {
	s := running(t, sumFlow{pool: `"Command": ["cat"],`}.String())
	s.submit("j", 20)
	s.wantWhole("j", 20)
}

func TestWithoutFailoverADeadWorkersTaskWaitsForARetry(t *testing.T) {
	s := running(t, sumFlow{pool: `"Failover": false, "WorkerTimeout": 2,`}.String())
	s.program(`kill -9 $PPID`)
	s.job(1, "submit in --id j -H n=1 --wait", "Failover is false")
	s.crew(all)
	s.job(0, "retry j --wait", `"sum":"1"`)
}

func TestHistoryKeeps300ByDefault(t *testing.T) {
	s := running(t, sumFlow{}.String())
	s.crew(all)
	var want []string
	for i := range 303 {
		want = append(want, fmt.Sprint("j", i))
		s.client.Ask("in", "", "n", "1", "Qflow-Submit", want[i])
	}
	s.wantWhole("j302", 1)
	s.until("only the last 300 are left", func() bool { return slices.Equal(s.ids(), want[3:]) })
}

func TestHistoryLeavesNoTraceOfAJob(t *testing.T) {
	for history, left := range map[string][]string{`2`: {"b", "c"}, `"3s"`: nil} {
		t.Run(history, func(t *testing.T) {
			s := running(t, sumFlow{job: `"History": ` + history}.String())
			s.daemon()
			c := s.crew(all)
			s.write("large", strings.Repeat("x", 300_000))
			s.job(0, "submit in --id a -H job=a -H n=1 --wait @large")
			s.submit("b", 1)
			s.submit("c", 1)
			s.until("the old jobs are gone", func() bool { return slices.Equal(s.ids(), left) })
			s.job(1, "show a", "has left its ruleset's History")
			s.client.Stored("OBJ_QFLOW_JOBS", 0)
			if left == nil {
				s.client.Stored("QFLOW_JOBS", 0)
			}
			s.job(0, "submit in --id a -H job=a -H n=1 --wait") // the id is free again
			c.wantRuns("a", 1, func(int) int { return 2 })
		})
	}
}

func TestTheSameIDTwiceIsOneJob(t *testing.T) {
	s := running(t, sumFlow{}.String())
	s.daemon()
	c := s.crew(0)
	const id = "night.ly/*>é"
	for range 10 {
		s.client.Begin("in", "", "job", id, "n", "3", "Qflow-Submit", id)
	}
	c.awaitStarted(3)
	if printed := s.job(0, "submit in -H n=7 --id "+id); printed != id+"\n" {
		t.Errorf("it printed %q", printed)
	}
	c.allow(all)
	s.wantWhole(id, 3)
	s.job(0, "submit in -H n=7 --wait --id "+id, `"sum":"6"`)
	c.wantRuns(id, 3, once)
	s.wantOutputs("done " + id)
}

func TestRetryRunsOnlyTheTasksThatDidNotSucceed(t *testing.T) {
	s := running(t, sumFlow{}.String())
	c := s.crew(3, 2)
	s.submit("j", 5)
	c.awaitStarted(5)
	s.await("j", "three have ended", func(status job.Status) bool { return status.Succeeded == 2 && status.Failed == 1 })
	s.job(1, "retry j", "it is still running")
	s.job(1, "result j", "no result yet: it is running, with 2 of 5 tasks done")
	s.job(0, "kill j", "job j is killed: 2 of 5 succeeded, 1 failed")
	s.daemons[0].Await("job killed")
	c.awaitCancelled(2)
	s.job(1, "result j", "the job was killed")

	c.allow(all)
	s.job(1, "retry j --wait", `"sum":"13"`)
	c.breaks()
	s.job(0, "retry j", "job j is queued")
	s.wantWhole("j", 5)
	c.wantRuns("j", 5, func(n int) int { return []int{1, 3, 1, 2, 2}[n-1] })
	s.job(1, "retry j", "nothing to retry")
	s.job(1, "kill j", "it has ended as done")
	s.wantOutputs("failed j", "done j")
}

func TestListAndShow(t *testing.T) {
	s := running(t, sumFlow{ruleset: `"MaxRetry": 1,`}.String())
	s.crew(all, 2)
	s.job(0, "list", "ID  STATE")
	var submitted, listed job.Status
	s.must(json.Unmarshal([]byte(s.job(0, "submit in -H n=3 --json")), &submitted))
	id := submitted.ID
	s.wantSum(id, "failure", 4, "2/3")

	s.job(0, "list", id+"  failed  shop  sum      2/3    1")
	if s.must(json.Unmarshal([]byte(s.job(0, "list --json")), &listed)); listed.ID != id || listed.Failed != 1 {
		t.Errorf("it lists %+v", listed)
	}
	s.job(0, "show "+id, "shop/node/sum", "2 of 3 succeeded, 1 failed", "Workers", `link work: return code 1: out of order; item {"Start":2,"End":3}`)
	s.job(0, "show --limit 1 "+id, "There are more tasks")
	s.job(1, "show --under 7 "+id, `no task "7" with children`)
	var report job.Report
	s.must(json.Unmarshal([]byte(s.job(0, "show --failed --json "+id)), &report))
	if len(report.Tasks) != 1 || report.Tasks[0].Place != "1" || report.Tasks[0].Attempts != 2 || report.Tasks[0].Worker == "" {
		t.Errorf("it shows %+v", report.Tasks)
	}
}

func TestAKillCancelsTheTasksOfADeadDaemon(t *testing.T) {
	for _, way := range []string{"push", "pull"} {
		t.Run(way, func(t *testing.T) {
			s := running(t, sumFlow{job: `"Concurrency": 2`, pool: `"Distribution": "` + way + `",`}.String())
			c := s.crew(0)
			s.submit("j", 3)
			s.submit("other", 2)
			c.awaitStarted(5)
			s.stop(s.daemons[0], syscall.SIGKILL)
			s.job(0, "kill j", "killed")
			c.awaitCancelled(3)
			c.allow(all)
			s.daemon()
			s.wantWhole("other", 2)
			c.wantRuns("other", 2, once)
			s.job(0, "retry j --wait", `"sum":"6"`)
		})
	}
}

func TestAKillReachesAWorkerThatWasAway(t *testing.T) {
	t.Parallel()
	s := embedded(t)
	s.deploy(sumFlow{}.String())
	s.daemon()
	w := s.program(`trap 'touch cancelled' TERM; echo "$task" >> runs; sleep 30 & wait`)
	s.submit("j", 1)
	s.until("the task runs", func() bool { return s.programRuns()[1] == 2 })
	w.Signal(syscall.SIGSTOP)
	s.stop(s.daemons[0], syscall.SIGKILL)
	s.daemon()
	s.job(0, "kill j", "killed")
	w.Signal(syscall.SIGCONT)
	s.until("the task is cancelled", func() bool {
		_, err := os.Stat(s.path("cancelled"))
		return err == nil
	})
}
