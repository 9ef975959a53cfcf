# CPack runs this between its install and the packing. It made the prefix itself, under the umask.
execute_process(COMMAND find "${CPACK_TEMPORARY_DIRECTORY}" -type d -exec chmod u=rwx,go=rx,a-s {} +
                COMMAND_ERROR_IS_FATAL ANY)
