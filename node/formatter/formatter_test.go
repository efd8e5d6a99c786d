package formatter

import (
	"testing"

	et "qflow/internal/endpointtest"
	"qflow/xqueue"
)

func open(t *testing.T, argument string) *xqueue.Link {
	return et.Persister(t, Classes()[0], et.Env(t), `{"FormatterArgument": `+argument+`}`)
}

func TestEachEditSeesTheOneBefore(t *testing.T) {
	link := open(t, `[
		{"FieldName": "host", "Template": "##zone##-1", "Substitution": "s/^eu/west/"},
		{"FieldName": "body", "Template": "{\"host\": \"##host##\", \"n\": ##body.n##}"},
		{"FieldName": "n", "Template": "##body.host##"}]`)
	result := et.Ask(t, link, `{"n": 1.10}`, "zone", `eu"`)
	et.WantReply(t, result, `{"host": "west\"-1", "n": 1.10}`)
	if got := result.Properties.Get("n"); got != `west"-1` {
		t.Errorf("n is %q", got)
	}
	et.WantFault(t, et.Ask(t, link, `{"n": 1}`), "-1", `"zone"`)
}

func TestReturnCode(t *testing.T) {
	et.WantReply(t, et.Ask(t, open(t, `[]`), "same", et.RCField, "7"), "same")
	et.WantFault(t, et.Ask(t, open(t, `{"FieldName": "RC", "Template": "3"}`), ""), "3", "")
}

func TestFailureStaysOne(t *testing.T) {
	link := open(t, `{"FieldName": "body", "Template": "##RC##: ##Qflow-Error##"}`)
	failed := &xqueue.Delivery{Message: et.Message("", et.RCField, "4", xqueue.ErrorProperty, "down"), Outcome: xqueue.Failure, Status: xqueue.StatusTimeout}
	result := et.Next(t, et.Send(link, failed))
	et.WantFault(t, result, "4", "down")
	if string(result.Body) != "4: down" || result.Outcome != xqueue.Failure || result.Status != xqueue.StatusTimeout {
		t.Errorf("got %+v", result)
	}
}

func TestOnlyQuickEditsAreImmediate(t *testing.T) {
	for edit, want := range map[string]bool{`"Template": "x"`: true, `"Substitution": "s/(a+)+\\1$/b/"`: false} {
		settings := Classes()[0].NewPersister()
		if err := et.Decode(settings, `{"FormatterArgument": {"FieldName": "body", `+edit+`}}`); err != nil || settings.Traits().Immediate != want {
			t.Errorf("%s: %v, %+v", edit, err, settings.Traits())
		}
	}
}
