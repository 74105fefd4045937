/* What Windows has and Wine 8 lacks. .ci/windows builds it as bcryptprimitives.dll, which every Rust program loads. */
#include <windows.h>
#include <ntsecapi.h>

__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE data, SIZE_T size) { return RtlGenRandom(data, (ULONG)size); }

static void connect_stream(DWORD id, const char *name) {
    SECURITY_ATTRIBUTES inheritable = {sizeof inheritable, NULL, TRUE};
    DWORD access = GENERIC_READ | GENERIC_WRITE, sharing = FILE_SHARE_READ | FILE_SHARE_WRITE;
    if (GetFileType(GetStdHandle(id)) == FILE_TYPE_UNKNOWN)
        SetStdHandle(id, CreateFileA(name, access, sharing, &inheritable, OPEN_EXISTING, 0, NULL));
}

/* A process on a pseudoconsole gets that console as each standard stream that it was not given. */
BOOL WINAPI DllMain(HINSTANCE instance, DWORD reason, LPVOID reserved) {
    (void)instance, (void)reserved;
    if (reason == DLL_PROCESS_ATTACH) {
        connect_stream(STD_INPUT_HANDLE, "CONIN$");
        connect_stream(STD_OUTPUT_HANDLE, "CONOUT$");
        connect_stream(STD_ERROR_HANDLE, "CONOUT$");
    }
    return TRUE;
}
