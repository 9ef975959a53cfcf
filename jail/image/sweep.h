// Deleting what no image needs. For both functions the caller has LOCK_ALONE.
#pragma once

#include "jail/image/store.h"

// What killed work has left in work/. Blobs stay, so that a repeated pull goes on from there.
int image_sweep_unfinished(const ImageStore *store, Error *err) MUST_CHECK;
// The same, and the blobs that no stored image lists.
int image_sweep(const ImageStore *store, Error *err) MUST_CHECK;

// The digests of the folders in images/, in order.
int image_list_digests(const ImageStore *store, Strings *digests, Error *err) MUST_CHECK;
