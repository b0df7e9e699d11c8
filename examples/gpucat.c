// Prints a gpufs file by reading it through a device pointer: a client of docs/protocol.md in C.
//
//   nvcc -o gpucat gpucat.c -lcuda && ./gpucat ~/gpu/file
//
// To stay short it gives up where a full client tries again, as during a restart of the daemon.

#define _GNU_SOURCE
#include <cuda.h>
#include <err.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/xattr.h>
#include <unistd.h>

#define CU(call) check(call, #call)

enum { MAX_MESSAGE = 64 << 10, MAX_FDS = 253 };

struct message {
	char json[MAX_MESSAGE + 1];
	int fds[MAX_FDS];
	size_t fd_count;
};

struct attachment {
	CUdeviceptr base;
	size_t reserve, mapped, skew, size;
	int pipe;
};

static void check(CUresult result, const char *call) {
	const char *name = "an unknown error";
	if (result == CUDA_SUCCESS) return;
	cuGetErrorName(result, &name);
	errx(1, "%s: %s", call, name);
}

// field returns the text after a key. That is parser enough, since replies are flat and have no spaces.
static char *field(struct message *message, const char *key) {
	char pattern[32];
	int length = snprintf(pattern, sizeof pattern, "\"%s\":", key);
	char *found = strstr(message->json, pattern);
	if (!found) errx(1, "no %s in %s", key, message->json);
	return found + length;
}

static size_t number(struct message *message, const char *key) { return strtoull(field(message, key), NULL, 10); }

static void receive(int connection, struct message *message) {
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof message->fds)];
	struct iovec text = {message->json, MAX_MESSAGE};
	struct msghdr header = {.msg_iov = &text, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};

	ssize_t length = recvmsg(connection, &header, MSG_CMSG_CLOEXEC);
	if (length <= 0) errx(1, "the daemon hung up");
	if (header.msg_flags & MSG_CTRUNC) errx(1, "too many open files");
	message->json[length] = '\0';
	if (strstr(message->json, "\"errno\":")) errx(1, "%s", message->json);

	struct cmsghdr *rights = CMSG_FIRSTHDR(&header);
	if (!rights) errx(1, "no descriptors came with %s", message->json);
	message->fd_count = (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int);
	memcpy(message->fds, CMSG_DATA(rights), message->fd_count * sizeof(int));
}

// request_attach gets a ticket, which proves that we may read the file, and shows it to the daemon.
static int request_attach(const char *path) {
	unsigned long long random[2];
	char secret[33], name[64];
	if (getrandom(random, sizeof random, 0) < 0) err(1, "getrandom");
	snprintf(secret, sizeof secret, "%016llx%016llx", random[0], random[1]);
	snprintf(name, sizeof name, "user.gpufs.ticket.%s", secret);

	struct sockaddr_un address = {.sun_family = AF_UNIX};
	if (getxattr(path, name, address.sun_path, sizeof address.sun_path - 1) < 0) err(1, "no gpufs ticket for %s", path);

	int connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	if (connect(connection, (struct sockaddr *)&address, sizeof address) < 0) err(1, "%s", address.sun_path);
	if (dprintf(connection, "{\"version\":1,\"op\":\"attach\",\"tickets\":[\"%s\"],\"mode\":\"read\"}", secret) < 0)
		err(1, "%s", address.sun_path);
	return connection;
}

// use_gpu finds a GPU by its UUID, since CUDA_VISIBLE_DEVICES renumbers them, and makes it current.
static CUdevice use_gpu(const char *quoted) {
	CUuuid wanted, uuid;
	if (strncmp(quoted, "\"GPU-", 5) != 0) errx(1, "the mount is not on a GPU");
	const char *digits = quoted + 5;
	for (size_t i = 0; i < sizeof wanted.bytes; i++, digits += 2) {
		digits += *digits == '-';
		sscanf(digits, "%2hhx", (unsigned char *)&wanted.bytes[i]);
	}

	int count;
	CU(cuInit(0));
	CU(cuDeviceGetCount(&count));
	for (int ordinal = 0; ordinal < count; ordinal++) {
		CUdevice gpu;
		CUcontext context;
		CU(cuDeviceGet(&gpu, ordinal));
		CU(cuDeviceGetUuid(&uuid, gpu));
		if (memcmp(&uuid, &wanted, sizeof uuid) != 0) continue;
		CU(cuDevicePrimaryCtxRetain(&context, gpu));
		CU(cuCtxSetCurrent(context));
		return gpu;
	}
	errx(1, "this process cannot see the mount's GPU");
}

static void map_chunk(struct attachment *file, CUdevice gpu, int fd, size_t size) {
	CUmemAccessDesc access = {
		.location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = gpu},
		.flags = CU_MEM_ACCESS_FLAGS_PROT_READ,
	};
	CUmemGenericAllocationHandle chunk;
	CU(cuMemImportFromShareableHandle(&chunk, (void *)(intptr_t)fd, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR));
	CU(cuMemMap(file->base + file->mapped, size, 0, chunk, 0));
	CU(cuMemRelease(chunk));
	CU(cuMemSetAccess(file->base + file->mapped, size, &access, 1));
	close(fd);
	file->mapped += size;
}

static struct attachment attach(const char *path) {
	struct message message;
	int connection = request_attach(path);
	receive(connection, &message);
	struct attachment file = {
		.reserve = number(&message, "reserve"),
		.skew = number(&message, "skew"),
		.size = number(&message, "size"),
		.pipe = message.fds[0],
	};
	CUdevice gpu = use_gpu(field(&message, "device"));
	CU(cuMemAddressReserve(&file.base, file.reserve, 0, 0, 0));

	for (size_t left = number(&message, "chunks"); left > 0; left -= message.fd_count) {
		receive(connection, &message);
		char *sizes = field(&message, "sizes");
		for (size_t i = 0; i < message.fd_count; i++) // each size follows a bracket or a comma
			map_chunk(&file, gpu, message.fds[i], strtoull(sizes + 1, &sizes, 10));
	}
	close(connection);
	return file;
}

static void detach(struct attachment file) {
	CU(cuCtxSynchronize());
	if (file.mapped > 0) CU(cuMemUnmap(file.base, file.mapped));
	CU(cuMemAddressFree(file.base, file.reserve));
	close(file.pipe);
}

int main(int argc, char **argv) {
	if (argc != 2) errx(2, "usage: gpucat FILE");
	struct attachment file = attach(argv[1]);
	CUdeviceptr data = file.base + file.skew; // any kernel could take this pointer

	static char piece[1 << 20];
	for (size_t done = 0, size; done < file.size; done += size) {
		size = file.size - done < sizeof piece ? file.size - done : sizeof piece;
		CU(cuMemcpyDtoH(piece, data + done, size));
		if (fwrite(piece, 1, size, stdout) != size) err(1, "write");
	}
	detach(file);
}
