package dbtest

import (
	"bytes"
	"database/sql"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"qflow/internal/sqltext"
)

// A server is started when a test first needs it, and shared from then on.
type server struct {
	debianPackage, scheme, driver, firstDatabase string
	dialect                                      sqltext.Dialect
	// program and installer are looked for on the PATH, and then under the folders.
	program, installer string
	folders            []string
	// setup is put in the file "setup" of the folder that both run in.
	setup                  string
	installArgs, serveArgs func(dir string, port int) []string
	dsn                    func(port int, database string) string
	stopSignal             syscall.Signal

	once     sync.Once
	err      error
	dir      string
	port     int
	lifeline io.Closer
	exited   chan struct{}
}

var postgres = &server{
	debianPackage: "postgresql", scheme: "postgres", driver: "pgx", firstDatabase: "postgres", dialect: sqltext.PostgreSQL,
	program: "postgres", installer: "initdb", folders: []string{"/usr/lib/postgresql/*/bin"},
	setup: Password,
	installArgs: func(string, int) []string {
		return []string{"-D", "data", "-U", User, "--pwfile=setup", "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C", "--no-sync"}
	},
	serveArgs: func(_ string, port int) []string {
		return []string{"-D", "data", "-h", "127.0.0.1", "-p", strconv.Itoa(port), "-k", "", "-F", "--timezone=Asia/Kolkata"}
	},
	dsn: func(port int, database string) string {
		return fmt.Sprintf("postgres://%s:%s@127.0.0.1:%d/%s?sslmode=disable", User, Password, port, database)
	},
	stopSignal: syscall.SIGINT,
}

var mariadb = &server{
	debianPackage: "mariadb-server", scheme: "mysql", driver: "mysql", dialect: sqltext.MySQL,
	program: "mariadbd", installer: "mariadb-install-db", folders: []string{"/usr/sbin"},
	setup: fmt.Sprintf("CREATE USER IF NOT EXISTS %[1]s@'127.0.0.1' IDENTIFIED BY '%s';\nGRANT ALL ON *.* TO %[1]s@'127.0.0.1';\n", User, Password),
	installArgs: func(dir string, _ int) []string {
		return append(mariadbArgs(dir), "--skip-test-db")
	},
	serveArgs: func(dir string, port int) []string {
		return append(mariadbArgs(dir), "--bind-address=127.0.0.1", "--port="+strconv.Itoa(port), "--socket=socket",
			"--init-file="+dir+"/setup", "--character-set-server=utf8mb4", "--default-time-zone=+05:30")
	},
	dsn: func(port int, database string) string {
		return fmt.Sprintf("%s:%s@tcp(127.0.0.1:%d)/%s", User, Password, port, database)
	},
	stopSignal: syscall.SIGTERM,
}

func mariadbArgs(dir string) []string {
	return []string{
		"--no-defaults", "--datadir=" + dir + "/data", "--tmpdir=" + dir, "--skip-name-resolve",
		"--innodb-log-file-size=16M", "--innodb-flush-log-at-trx-commit=0", "--innodb-flush-method=nosync", "--debug-no-sync",
	}
}

// find gives the path of a program, or "".
func (s *server) find(program string) string {
	if path, err := exec.LookPath(program); err == nil {
		return path
	}
	for _, folder := range s.folders {
		if paths, _ := filepath.Glob(filepath.Join(folder, program)); len(paths) > 0 {
			return paths[len(paths)-1]
		}
	}
	return ""
}

func (s *server) ready(t testing.TB) {
	t.Helper()
	if s.find(s.program) == "" || s.find(s.installer) == "" {
		stop := t.Skipf
		if os.Getenv("CI") != "" {
			stop = t.Fatalf
		}
		stop("%s is not installed: on Debian, apt-get install %s", s.program, s.debianPackage)
	}
	s.once.Do(func() {
		if s.err = s.install(); s.err == nil {
			s.err = s.start()
		}
	})
	check(t, s.err)
}

// nobody is who the servers run as under root, which they refuse to be.
const nobody = 65534

func (s *server) install() (err error) {
	if s.dir, err = os.MkdirTemp("", "qflow-"+s.scheme); err != nil {
		return err
	}
	if os.Geteuid() == 0 {
		if err := os.Chown(s.dir, nobody, nobody); err != nil {
			return err
		}
	}
	if err := os.WriteFile(filepath.Join(s.dir, "setup"), []byte(s.setup), 0o644); err != nil {
		return err
	}
	if output, err := s.command(s.installer, s.installArgs).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", s.installer, err, output)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	s.port = listener.Addr().(*net.TCPAddr).Port
	return listener.Close()
}

func (s *server) command(program string, args func(string, int) []string) *exec.Cmd {
	cmd := exec.Command(s.find(program), args(s.dir, s.port)...)
	if cmd.Dir = s.dir; os.Geteuid() == 0 {
		cmd.SysProcAttr = asNobody()
	}
	return cmd
}

// watchdog runs a server until its own standard input closes, which also
// happens if the tests crash. Its first argument is the signal that stops it.
const watchdog = `signal=$1; shift; exec 3<&0; { read -r _ <&3; kill -"$signal" $$; } >/dev/null 2>&1 & exec "$@"`

func (s *server) start() error {
	cmd := s.command(s.program, s.serveArgs)
	cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", watchdog, "sh", strconv.Itoa(int(s.stopSignal))}, cmd.Args...)
	var log bytes.Buffer
	cmd.Stdout, cmd.Stderr = &log, &log
	var err error
	if s.lifeline, err = cmd.StdinPipe(); err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	s.exited = exited
	go func() {
		defer close(exited)
		_ = cmd.Wait()
	}()
	db, err := sql.Open(s.driver, s.dsn(s.port, s.firstDatabase))
	if err != nil {
		return err
	}
	defer db.Close()
	for giveUp := time.Now().Add(2 * time.Minute); ; {
		if err = db.Ping(); err == nil || time.Now().After(giveUp) {
			return err
		}
		select {
		case <-exited:
			return fmt.Errorf("%s did not start:\n%s", s.program, &log)
		case <-time.After(20 * time.Millisecond):
		}
	}
}

func (s *server) stop() {
	if s.exited != nil {
		_ = s.lifeline.Close()
		<-s.exited
	}
}

func (s *server) remove() {
	s.stop()
	_ = os.RemoveAll(s.dir)
}
