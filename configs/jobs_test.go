package configs

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"qflow/internal/dbtest"
	"qflow/internal/natstest"
	"qflow/internal/qflowtest"
)

// runJobs starts a daemon. Every later command finds its server, and qflow itself.
func runJobs(t *testing.T, flow string) {
	t.Setenv("NATS_URL", natstest.Start(t).URL)
	t.Setenv("PATH", filepath.Dir(qflowtest.Binary(t))+string(os.PathListSeparator)+os.Getenv("PATH"))
	qflowtest.Start(t, "run", qflowtest.Path(t, "configs", flow)).Await("ready")
}

func wantFromJob(t *testing.T, command string, want ...string) {
	t.Helper()
	p := qflowtest.Start(t, strings.Fields("job "+command)...)
	if status := p.Wait(); status != 0 {
		t.Errorf("exit status %d", status)
	}
	for _, text := range want {
		p.Await(text)
	}
}

func startPython(t *testing.T, pool, script string, args ...string) {
	command := []string{"worker", "--pool", pool, "--concurrency", "2", "--persistent", "--", "python3", qflowtest.Path(t, "configs", script)}
	qflowtest.Start(t, append(command, args...)...).Await("ready")
}

const orders = "CREATE TABLE orders (id bigint PRIMARY KEY, total int)"

func TestAScanByRangeIncludesTheLargestID(t *testing.T) {
	db := dbtest.SQLite(t)
	db.Run(t, orders, "INSERT INTO orders SELECT n, n FROM "+db.Series(1001), "INSERT INTO orders VALUES (9223372036854775807, 7)")
	runJobs(t, "scan-range.json")
	scanner := filepath.Join(t.TempDir(), "scanner.exe")
	if output, err := exec.Command("go", "build", "-o", scanner, "./scanner").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	qflowtest.StartCommand(t, exec.Command(scanner, strings.TrimPrefix(db.URI, "sqlite:")))
	wantFromJob(t, "submit scan.range -H min=1 -H max=1001 -H size=100 --wait", `"Rows":"1001","Total":"501501"`, `"11/11"`)
	wantFromJob(t, "submit scan.range -H min=1 -H max=9223372036854775807 -H size=1000000000000000000 --wait", `"Rows":"1002","Total":"501508"`)
}

func TestAScanByBucketReadsEachRowOnce(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.Database) {
		db.Run(t, orders, "INSERT INTO orders SELECT 7 * n - 3000, n FROM "+db.Series(1000))
		t.Setenv("DB_URI", db.URI)
		runJobs(t, "scan-buckets.json")
		wantFromJob(t, "submit scan.buckets --wait", `"Rows":"1000","Total":"500500"`, `"64/64"`)
	})
}

func TestShardsAreWalkedToEvenPages(t *testing.T) {
	folder := t.TempDir()
	for shard := range 3 {
		db := dbtest.SQLite(t)
		// The gaps between ids grow, so equal ranges would give most uneven pages.
		db.Run(t, orders, "CREATE TABLE \"old orders\" AS SELECT n * n AS id, n AS total FROM "+db.Series(398),
			"CREATE TABLE none (id, total)", "INSERT INTO orders SELECT n * n * n, 1 FROM "+db.Series(100*(shard+1)))
		db.Close()
		if err := os.Rename(strings.TrimPrefix(db.URI, "sqlite:"), filepath.Join(folder, fmt.Sprint(shard, ".db"))); err != nil {
			t.Fatal(err)
		}
	}
	runJobs(t, "walk.json")
	startPython(t, "walk", "walk.py", folder)
	wantFromJob(t, "submit walk --id w -H size=100 --wait", `"Pages":"18","Rows":"1794","Smallest":"99","Largest":"100","Total":"238803"`)
	wantFromJob(t, "show w", "\n  0.2 database ", "\n    0.2.1 table ", "\n      0.2.1.3 page ")
}

func TestAJobIsReducedByTheUsersWorker(t *testing.T) {
	runJobs(t, "primes-job.json")
	startPython(t, "primes", "primes.py")
	wantFromJob(t, "submit primes.job --id p -H to=1000 --wait", `"50/50"`, `{\"primes\": 168, \"widest_gap\": [887, 907]}`)
	wantFromJob(t, "show p --from 50", "\nreduce  succeeded")
}
