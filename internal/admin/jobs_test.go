package admin_test

import (
	"flag"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"qflow/internal/daemontest"
	"qflow/internal/job"
	"qflow/internal/qflowtest"
)

var tasks = flag.Int("tasks", 2000, "the size of the job whose pages are read")

const jobFlow = `{
  "Name": "batch",
  "Receiver": [{"Name": "in", "ClassName": "NATSReceiver", "Subject": "batch", "LinkName": "in"}],
  "Node": [{"Name": "n", "LinkName": "in", "OutLink": ["null", "null", "null", "work"], "Ruleset": [
    {"Name": "scan", "Split": {"Buckets": "##tasks##"}, "SelectedOutLink": "work", "Job": {}}
  ]}],
  "Persister": [{"Name": "work", "ClassName": "FormatPersister", "LinkName": "work", "FormatterArgument": [{"FieldName": "body", "Template": "ok"}]}]
}`

func TestJobsAreTheFlowsOwnAndComeInPages(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, jobFlow)
	d.Write("other.json", strings.ReplaceAll(jobFlow, "batch", "other"))
	qflowtest.StartCommand(t, d.Command("run", "other.json")).Await("msg=ready")
	d.Run("job", "submit", "other", "--id", "theirs", "-H", "tasks=1", "--wait")
	d.Run("job", "submit", "batch", "--id", "ours", "-H", fmt.Sprint("tasks=", *tasks), "--wait")

	var list []job.Status
	if d.GetJSON("/api/jobs", &list); len(list) != 1 || list[0].ID != "ours" || list[0].Succeeded != *tasks {
		t.Errorf("the list is %+v", list)
	}
	var first, last job.Report
	d.GetJSON("/api/jobs/ours", &first)
	d.GetJSON(fmt.Sprint("/api/jobs/ours?from=", *tasks-3), &last)
	if len(first.Tasks) != 100 || !first.More || len(last.Tasks) != 3 || last.More || last.Tasks[2].State != "succeeded" {
		t.Errorf("the first page has %d tasks, and the last is %+v", len(first.Tasks), last)
	}
	for request, want := range map[string]int{
		"GET /api/jobs/theirs":            http.StatusNotFound,
		"POST /api/jobs/theirs/retry":     http.StatusNotFound,
		"POST /api/jobs/nobody/kill":      http.StatusNotFound,
		"GET /api/jobs/ours/kill":         http.StatusNotFound,
		"POST /api/jobs/ours/kill":        http.StatusConflict,
		"GET /api/jobs/ours?under=7":      http.StatusConflict,
		"GET /api/jobs/ours?from=x":       http.StatusBadRequest,
		"GET /api/jobs/ours?limit=100000": http.StatusBadRequest,
	} {
		method, path, _ := strings.Cut(request, " ")
		if status, body := d.Call(method, path); status != want {
			t.Errorf("%s gives %d %s, want %d", request, status, body, want)
		}
	}
}

func TestFlowWithoutJobsListsNone(t *testing.T) {
	t.Parallel()
	d := daemontest.Start(t, twoLinks)
	if status, _ := d.Call(http.MethodPost, "/api/jobs/x/kill"); status != http.StatusNotFound || d.Get("/api/jobs") != "[]\n" {
		t.Errorf("a kill gives %d, and the list is %s", status, d.Get("/api/jobs"))
	}
}
