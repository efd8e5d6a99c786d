package xqueue

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"unicode/utf8"
)

func TestPropertiesAreNeverEdited(t *testing.T) {
	original := slices.Grow(Props("a", "1", "b", "2", "a", "3", "c"), 10)
	var many Properties
	for i := range 40 {
		many = append(many, Property{strconv.Itoa(i), "x"})
	}
	many = append(many, Property{"a", "9"})
	for _, c := range []struct{ got, want Properties }{
		{original.With(Property{"a", "9"}), Props("b", "2", "c", "", "a", "9")},
		{original.With(many...), append(Props("b", "2", "c", ""), many...)},
		{original.Without(func(name string) bool { return name == "a" }), Props("b", "2", "c", "")},
		{original, Props("a", "1", "b", "2", "a", "3", "c", "")},
	} {
		if !slices.Equal(c.got, c.want) {
			t.Errorf("got %v, want %v", c.got, c.want)
		}
	}
	if _, present := original.Lookup("A"); present || original.Get("a") != "1" {
		t.Error("a name is case-sensitive, and stands for its first value")
	}
}

func TestReturnCode(t *testing.T) {
	for text, want := range map[string][2]bool{
		"0": {true, true}, " -00 ": {true, true}, "4": {false, true}, "99999999999999999999": {false, true},
		"": {}, "0.0": {}, "ok": {},
	} {
		if zero, integer := ReturnCode(text); [2]bool{zero, integer} != want {
			t.Errorf("%q: zero %v, integer %v", text, zero, integer)
		}
	}
}

func TestAFailureHasAStatusAndOneLine(t *testing.T) {
	for cause, want := range map[error]Status{
		ErrTimeout: 504, ErrOverload: 503, ErrStopping: 503, CheckBodySize(MaxBody + 1): 413, errors.New("other"): 502,
	} {
		r := Message{}.Failed("rc", "7", fmt.Errorf("%w\r\n\x00\xff%s", cause, strings.Repeat("é", 5000)))
		line := r.Properties.Get(ErrorProperty)
		if r.Status != want || r.Outcome != Failure || r.Properties.Get("rc") != "7" {
			t.Errorf("%v: got %v %d", cause, r.Outcome, r.Status)
		}
		if strings.ContainsAny(line, "\r\n\x00") || !utf8.ValidString(line) || len(line) > 1100 {
			t.Errorf("no header can carry %q", line)
		}
	}
	if err := CheckBodySize(MaxBody); err != nil {
		t.Error(err)
	}
}

func TestEndings(t *testing.T) {
	failed := Props("k", "v", "rc", "4", ErrorProperty, "first")
	answer := func(namesAndValues ...string) func(*Delivery) {
		return func(d *Delivery) { d.Answer(Message{Props(namesAndValues...), []byte("reply")}) }
	}
	fail := func(d *Delivery) { d.Fail("9", ErrTimeout) }
	for name, c := range map[string]struct {
		outcome    Outcome
		properties Properties
		end        func(*Delivery)
		want       string
	}{
		"a reply is left to its node":       {Pending, Props("k", "v"), answer("rc", "4"), "done [{rc 4}] reply"},
		"a failed reply inherits nothing":   {Pending, Props("k", "v"), fail, "failure [{rc 9} {Qflow-Error timeout}] "},
		"a proxy gives the reply":           {Bypass, Props("k", "v"), answer("x", "y"), "bypass [{x y}] reply"},
		"a proxy's reply may fail":          {Bypass, nil, answer("rc", "4", ErrorProperty, "no"), "failure [{rc 4} {Qflow-Error link out: return code 4: no}] reply"},
		"a partial result stays one":        {Done, Props(RepliesProperty, "2/3"), answer(), "done [{Qflow-Replies 2/3}] reply"},
		"an answer mends no failure":        {Failure, failed, answer("rc", "0"), "failure [{rc 4} {Qflow-Error first}] reply"},
		"a log mends no failure":            {Failure, failed, (*Delivery).Handled, "failure [{k v} {rc 4} {Qflow-Error first}] body"},
		"a second failure keeps the first":  {Failure, failed, fail, "failure [{k v} {rc 9} {Qflow-Error first; then link out: timeout}] body"},
		"a logged nohit does not look done": {NoHit, nil, (*Delivery).Handled, "nohit [] body"},
		"a logged sub-request succeeds":     {Pending, nil, (*Delivery).Handled, "done [{rc 0}] body"},
		"an exit ends it as it is":          {Done, nil, func(d *Delivery) { d.Via.Put(d) }, "done [] body"},
	} {
		var got []string
		c.end(&Delivery{Message: Message{c.properties, []byte("body")}, Outcome: c.outcome, Via: &Link{Name: "out", RCField: "rc"},
			Source: SourceFunc(func(r Result) {
				got = append(got, fmt.Sprintf("%s: %v %v %s", r.Link, r.Outcome, r.Properties, r.Body))
			})})
		if want := "out: " + c.want; len(got) != 1 || got[0] != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

type releases struct{ atomic.Uint64 }

func (r *releases) Release(ticket uint64) { r.Add(ticket) }

func TestAHolderHearsOfACancellationOnce(t *testing.T) {
	for range 2000 {
		var d Delivery
		var holder releases
		var cancelling sync.WaitGroup
		cancelling.Go(d.Cancel)
		held := d.Hold(&holder, 7)
		cancelling.Wait()
		if told := holder.Load() == 7; told != held {
			t.Fatalf("held %v, but told %v", held, told)
		}
		if d.Cancel(); held && holder.Load() != 7 {
			t.Fatal("told twice")
		}
	}
}

func TestARefusedClaimHarmsNoOther(t *testing.T) {
	budget := NewBudget(100)
	var claims sync.WaitGroup
	claims.Go(func() {
		for range 20000 {
			if err := budget.Take(101); !errors.Is(err, ErrOverload) || !strings.Contains(err.Error(), "--max-bytes") {
				t.Errorf("got %v", err)
			}
		}
	})
	for range 200000 {
		if err := budget.Take(100); err != nil {
			t.Error(err)
			break
		}
		budget.Give(100)
	}
	if claims.Wait(); budget.Held() != 0 {
		t.Errorf("%d bytes are held", budget.Held())
	}
}
