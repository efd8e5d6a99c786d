package partition

import (
	"os/exec"
	"strings"
	"testing"

	"qflow/internal/dbtest"
	"qflow/internal/qflowtest"
)

func TestMain(m *testing.M) { dbtest.Main(m) }

// command runs qflow partition, and gives all that it printed.
func command(t *testing.T, status int, args ...string) string {
	t.Helper()
	p := qflowtest.Start(t, append([]string{"partition"}, args...)...)
	if got := p.Wait(); got != status || strings.Contains(p.Output(), dbtest.Password) {
		t.Errorf("%q: exit status %d, want %d and no password", args, got, status)
	}
	return p.Output()
}

func TestCommand(t *testing.T) {
	dbtest.Each(t, func(t *testing.T, db *dbtest.Database) {
		db.Run(t, "CREATE TABLE t (id int)", "INSERT INTO t SELECT n FROM "+db.Series(15)+" WHERE n = 1 OR n > 7")
		condition := strings.NewReplacer("`", db.Pick(`\"`, "`", "`"), "?", db.Pick("$1", "?", "?"))
		for more, want := range map[string]string{
			"--parts 2":                     "PART  ROWS  START  END\n1     5     -      12\n2     4     12     -\nall   9\n",
			"--parts 2 --where id<0":        "PART  ROWS  START  END\nall   0\n",
			"--parts 2 --where id<0 --json": "",
			"--size 4 --where id>1 --json": condition.Replace("" +
				`{"Table":"t","Start":null,"End":12,"Rows":4,"Where":"(id>1) AND (` + "`id` " + db.Pick("IS", "<=>", "IS") + " NULL OR `id`" + ` < ?)","Args":[12]}` + "\n" +
				`{"Table":"t","Start":12,"End":null,"Rows":4,"Where":"(id>1) AND (` + "`id`" + ` >= ?)","Args":[12]}` + "\n"),
		} {
			if got := command(t, 0, append(strings.Fields(more), "--uri", db.URI, "--table", "t", "--key", "id")...); got != want {
				t.Errorf("%s: got\n%s\nwant\n%s", more, got, want)
			}
		}
		for _, more := range []string{"--table nowhere --key id", "--table t --key nowhere", "--table t --key id --where nowhere=1"} {
			if _, cause, _ := strings.Cut(command(t, 1, append(strings.Fields(more), "--uri", db.URI, "--parts", "2")...), "failed"); !strings.Contains(cause, "nowhere") {
				t.Errorf("%s: got %q", more, cause)
			}
		}
	})
}

func TestCommandTakesThePasswordFromItsEnvironment(t *testing.T) {
	db := dbtest.MariaDB(t)
	db.Run(t, "CREATE TABLE t (id int)")
	args := []string{"--uri", strings.Replace(db.URI, ":"+dbtest.Password, "", 1), "--table", "t", "--key", "id", "--parts", "1"}
	t.Setenv("QFLOW_DB_PASSWORD", dbtest.Password+"x")
	command(t, 1, args...)
	t.Setenv("QFLOW_DB_PASSWORD", dbtest.Password)
	command(t, 0, args...)
}

func TestCommandUsage(t *testing.T) {
	const table = "--uri sqlite:a.db --table t --key id "
	for args, want := range map[string]string{
		"--parts 2":                     "give --uri, --table and --key",
		table:                           "either --parts or --size",
		table + "--parts 2 --size 2":    "either --parts or --size",
		table + "--parts 0":             "above 0",
		table + "--size -1":             "above 0",
		table + "--size 1 --key a+1":    "--key: ",
		table + "--size 1 --table a;b":  "--table: ",
		table + "--size 1 --where a);b": "--where: ",
		table + "--size 1 --uri oracle://u:" + dbtest.Password + "@h": "--uri: ",
	} {
		if got := command(t, 2, strings.Fields(args)...); !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", args, got, want)
		}
	}
}

func TestCommandShowsProgressOnATerminal(t *testing.T) {
	db := dbtest.SQLite(t)
	db.Run(t, "CREATE TABLE t AS SELECT n AS id FROM "+db.Series(30_000))
	if _, err := exec.LookPath("python3"); err != nil {
		t.Skip("python3, which gives the command a terminal, is not installed")
	}
	p := qflowtest.StartCommand(t, exec.Command("python3", "-c", "import pty, sys; pty.spawn(sys.argv[1:])",
		qflowtest.Binary(t), "partition", "--uri", db.URI, "--table", "t", "--key", "id", "--parts", "2"))
	p.Await("reading keys")
	p.Await("/30000)")
	p.Await(" \rPART  ROWS    START  END\r\n1     15,000  -      15001") // after the bar is erased
}
