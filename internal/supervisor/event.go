package supervisor

// announce closes a channel, unless it is closed already. Only one goroutine may do that.
func announce(event chan struct{}) {
	if !isClosed(event) {
		close(event)
	}
}

func isClosed(event <-chan struct{}) bool {
	select {
	case <-event:
		return true
	default:
		return false
	}
}
