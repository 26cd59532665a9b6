import { canBuildFaultyDisk, FAULTY_DISK_NEEDS } from '#chaos/process/faulty-disk.js'

/** The options of a test that is skipped where the faulty disk cannot be built. */
export const NEEDS_FAULTY_DISK = { skip: !canBuildFaultyDisk() && `needs ${FAULTY_DISK_NEEDS}` }
