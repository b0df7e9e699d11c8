package hint

// Prefix starts the names of the attributes that gpufs itself serves. The others are just stored.
const Prefix = "user.gpufs."

// These lead a client to the daemon.
const (
	SocketName = Prefix + "socket"
	PIDName    = Prefix + "pid"
	// TicketPrefix, followed by a secret that a client makes up, names a ticket. Getting that attribute
	// proves read permission and setting it proves write permission, both by the kernel's own check.
	// The client then shows the secret on the control socket.
	TicketPrefix = Prefix + "ticket."
)
