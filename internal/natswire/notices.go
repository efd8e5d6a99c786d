package natswire

// The subjects of notices about jobs. Each only saves a wait, so it may be lost.
const (
	// CancelSubject tells all workers how the ids of an ended job's tasks begin.
	CancelSubject = OwnPrefix + "jobs.cancel"
	// RefusedSubject tells why a submission that came through a stream has not
	// become a job. The body is its id, a space, and the cause.
	RefusedSubject = OwnPrefix + "jobs.refused"
)
