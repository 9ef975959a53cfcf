// The text of `--image REF`, taken apart. Nothing here looks at a file or the network.
#pragma once

#include "jail/base/error.h"
#include "jail/base/memory.h"

typedef enum {
    IMAGE_REGISTRY,       // [HOST[:PORT]/]NAME[:TAG][@DIGEST], by Docker's rules
    IMAGE_OCI_FOLDER,     // oci:DIR[:TAG]
    IMAGE_OCI_ARCHIVE,    // oci-archive:FILE[:TAG]
    IMAGE_DOCKER_ARCHIVE, // docker-archive:FILE[:NAME]
} ImageSource;

typedef struct {
    ImageSource source;
    // The one spelling of this reference, with every default filled in and an absolute path. It
    // parses to the same reference.
    const char *name;
    const char *tag; // NULL with a digest, and for a path that has none

    const char *registry;   // HOST[:PORT], as it stands in `name` and in auth files
    const char *server;     // HOST[:PORT] to connect to, which differs for the default registry
    const char *repository; // as in "library/debian"
    const char *digest;     // or NULL

    const char *path; // for every source but a registry
} ImageReference;

// A relative path starts at the absolute path `folder`. If that is NULL, the path stays relative.
int image_reference_parse(Arena *arena, const char *text, const char *folder,
                          ImageReference *reference, Error *err) MUST_CHECK;

enum { IMAGE_HEX_LENGTH = 64, IMAGE_SHORT_HEX = 12 };
#define IMAGE_DIGEST_PREFIX "sha256:"

// The hex digits of "sha256:HEX", which are safe as a file's name. NULL for any other text.
const char *image_digest_hex(const char *digest);
// The same for a digest as users type it: its first IMAGE_SHORT_HEX digits or more, with or without
// "sha256:". Such a text means a stored image, though it could be a name in the default registry.
const char *image_typed_digest_hex(const char *text);

// The registry that a key of an auth file, such as "https://HOST/v1/", stands for.
const char *image_registry_of_key(Arena *arena, const char *key);
// The key under which Docker keeps the login for a registry.
const char *image_registry_docker_key(const char *registry);
